"""The networks and the training of the papers that the product reproduces."""
