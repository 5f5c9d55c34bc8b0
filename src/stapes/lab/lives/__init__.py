"""`stapes bench lives`: what a monitor says over whole lives, and through the events of a plant."""
