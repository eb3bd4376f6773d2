"""What the first lines of a CSV file say about it, for a run and for `add`. Needs no Spark."""
