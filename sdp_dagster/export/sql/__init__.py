"""Exports a project as Lakeflow SQL."""
