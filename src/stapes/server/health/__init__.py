"""Whether the server itself can do its work."""
