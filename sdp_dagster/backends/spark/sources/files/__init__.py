"""Reads each file of a folder once, with the behaviour of Auto Loader."""
