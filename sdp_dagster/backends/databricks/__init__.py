"""Runs tables as Lakeflow pipelines in a Databricks workspace."""
