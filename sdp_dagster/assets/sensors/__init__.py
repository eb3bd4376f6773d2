"""The sensors for edits, for new files, and for Lakeflow updates that others start."""
