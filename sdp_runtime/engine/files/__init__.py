"""Incremental file ingestion with the behaviour of Auto Loader."""
