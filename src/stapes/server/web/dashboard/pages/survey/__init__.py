"""The pages of the map, of air beside sound, and of corrected labels."""
