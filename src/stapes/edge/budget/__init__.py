"""What a link can carry, and the settings that fit it."""
