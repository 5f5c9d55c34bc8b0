"""Decoders written from the format pages alone, which hold the docs and the code to each other."""
