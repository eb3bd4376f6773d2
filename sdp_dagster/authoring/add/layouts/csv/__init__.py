"""The layout of CSV files."""
