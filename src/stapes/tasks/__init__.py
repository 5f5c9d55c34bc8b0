"""What a server does with decoded sound."""
