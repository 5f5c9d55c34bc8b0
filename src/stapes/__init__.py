"""Audio coding for machines."""
