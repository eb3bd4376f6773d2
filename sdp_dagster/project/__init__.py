"""Reads a project into a registry: settings, then documents, flows and tables, then the checks across tables."""
