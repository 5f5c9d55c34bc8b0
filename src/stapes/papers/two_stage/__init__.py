"""The two-stage coding paper: the training of the `twostage` codec, and the paper's classifiers."""
