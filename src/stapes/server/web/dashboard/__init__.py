"""The dashboard: pages that the server renders whole, with charts as inline SVG."""
