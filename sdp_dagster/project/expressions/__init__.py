"""Parses SQL expressions and schemas without Spark."""
