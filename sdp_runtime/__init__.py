"""Exactly what is uploaded to Databricks. It needs only pyspark, so it can ship as source."""
