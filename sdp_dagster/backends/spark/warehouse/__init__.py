"""Where tables and their state are stored: in a folder or on S3."""
