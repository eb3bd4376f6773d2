"""A Databricks workspace for tests, built from its documentation. It proves nothing beyond that."""
