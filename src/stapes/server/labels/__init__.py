"""Labels that people correct, and the head that a site learns from them."""
