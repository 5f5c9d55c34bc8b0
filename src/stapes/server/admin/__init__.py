"""What an owner does to the fleet: setting sensors up, answering alarms, and letting data go."""
