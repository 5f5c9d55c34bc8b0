"""The database: its tables, migrations and hourly sums."""
