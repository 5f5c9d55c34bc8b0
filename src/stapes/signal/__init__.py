"""Sound and its representations: reading audio, the rungs, and the steps between them."""
