"""The clips that wait on the sensor's disk."""
