"""The sensors: their rows, their state, and the events that record its changes."""
