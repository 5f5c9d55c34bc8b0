"""Checking and storing what sensors send, by any link."""
