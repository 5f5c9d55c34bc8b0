"""The commands that work on files, and the sensor's."""
