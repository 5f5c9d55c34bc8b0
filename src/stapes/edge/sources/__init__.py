"""Where a sensor's sound comes from: a microphone, a camera's stream or a folder."""
