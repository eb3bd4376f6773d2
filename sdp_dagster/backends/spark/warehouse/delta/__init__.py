"""Delta tables, through Spark and through their commit files."""
