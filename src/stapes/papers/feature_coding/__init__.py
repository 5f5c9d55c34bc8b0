"""The feature-coding paper: the training of the `fcm` codec, and the paper's detector."""
