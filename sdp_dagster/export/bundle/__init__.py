"""Exports a project as a Databricks bundle."""
