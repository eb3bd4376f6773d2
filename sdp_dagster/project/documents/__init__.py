"""A project's files as trees of values that know their line."""
