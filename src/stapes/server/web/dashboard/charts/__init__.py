"""The dashboard's charts, as geometry that a template draws in SVG."""
