"""Finds the sources to add: in folders, a catalog, topics or an inventory."""
