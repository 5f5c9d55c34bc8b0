"""The default classifier: a pretrained image network on the log-mel picture."""
