"""Readings of air and weather beside a sensor's sound, and how the two move together."""
