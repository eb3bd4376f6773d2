"""Stores and reads the DataflowSpec tables through a backend."""
