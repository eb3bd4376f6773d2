"""Runs a pipeline on open-source Spark and Delta."""
