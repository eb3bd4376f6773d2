"""A warehouse and sources on S3."""
