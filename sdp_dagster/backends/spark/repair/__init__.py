"""Seeing, undoing and repairing what runs have written."""
