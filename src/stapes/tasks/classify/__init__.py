"""Naming sounds: labelled recordings, the networks, and the model that `stapes classify` runs."""
