"""Who may call the server: users, their sessions, and tokens."""
