"""Finds Java and the jars, and starts Spark."""
