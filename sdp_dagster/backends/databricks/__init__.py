"""Runs tables as Lakeflow pipelines. Only `workspace` and `connection` import the Databricks SDK."""
