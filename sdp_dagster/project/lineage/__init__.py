"""Each table's columns and where they come from, worked out without running it."""
