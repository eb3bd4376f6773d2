"""Writes batches to a table, its quarantine table and its sinks, exactly once."""
