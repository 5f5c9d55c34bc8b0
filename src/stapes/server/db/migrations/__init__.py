"""Alembic's steps from an empty database to the tables of `schema`. A released step never changes."""
