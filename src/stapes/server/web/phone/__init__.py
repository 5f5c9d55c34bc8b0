"""A phone as a sensor: the volunteers' links, their page, and what it sends. See docs/guides/phone.md."""
