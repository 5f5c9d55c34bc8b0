"""A site's own classes from `tags` packets, by kernel ridge regression. It needs only NumPy."""
