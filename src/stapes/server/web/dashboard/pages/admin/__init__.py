"""The pages on which an admin acts and changes things."""
