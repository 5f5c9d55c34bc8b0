"""What holds for every form of the dashboard, with no code in the form's own route."""
