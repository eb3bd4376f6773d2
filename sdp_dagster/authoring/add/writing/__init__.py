"""Turns the sources that were found into rows and side files, and writes them."""
