"""A registry as Dagster definitions."""
