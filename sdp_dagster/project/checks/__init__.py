"""Looks for the mistakes that show only once all tables have been read."""
