"""The statistics that make up a digest."""
