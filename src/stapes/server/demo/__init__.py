"""A server with a simulated fleet."""
