"""What an edit to the files does to the tables. Needs neither Dagster nor Spark."""
