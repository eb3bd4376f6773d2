"""Open-source Spark and Delta."""
