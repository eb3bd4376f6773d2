"""A reader for each source format, which hands over its new rows in batches."""
