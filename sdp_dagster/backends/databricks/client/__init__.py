"""Talks to a workspace's REST API. Only this package imports the Databricks SDK."""
