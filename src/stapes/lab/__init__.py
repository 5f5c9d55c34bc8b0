"""Experiments: data sets, metrics and reports."""
