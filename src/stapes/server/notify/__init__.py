"""Delivering events to people and programs."""
