"""What clips say about a machine, apart from when they came: damage, or a harmless change."""
