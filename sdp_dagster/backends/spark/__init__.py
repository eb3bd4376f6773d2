"""Runs tables on open-source Spark and Delta."""
