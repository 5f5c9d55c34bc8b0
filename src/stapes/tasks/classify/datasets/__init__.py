"""Labelled recordings: finding, grouping, selecting and splitting them."""
