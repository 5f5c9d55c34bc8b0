"""Small helpers that know nothing of sound."""
