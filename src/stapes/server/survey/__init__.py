"""The noise survey: A-weighted sums by quarter hour, and the indicators, events and limits that follow."""
