"""Training the weights of the `twostage` codec."""
