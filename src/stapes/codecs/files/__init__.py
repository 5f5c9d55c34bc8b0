"""Between files and packets: reading any input as records, and writing decoded sound."""
