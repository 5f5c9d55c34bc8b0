"""What the database keeps, how fast it grows, and its move to PostgreSQL."""
