"""The classification bench: accuracy against bitrate, cross-validated."""
