"""Training the weights of the `fcm` codec."""
