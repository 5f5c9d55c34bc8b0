"""The map: where sensors stand, and what phones heard in each cell."""
