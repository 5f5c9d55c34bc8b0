"""The pages of a reliability team: logs, groups, reports and lists of sensors to add."""
