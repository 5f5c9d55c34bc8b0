"""What every bench runs on: the codecs under test, the caches and the parallel runner."""
