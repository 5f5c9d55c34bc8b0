"""The training loop that every network shares, and running what it made."""
