"""Reads a flow's source and its reader options."""
