"""What a reliability team keeps about its machines: lists of them, notes, mutes, comparisons and reports."""
