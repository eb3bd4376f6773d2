"""JSON Schemas of a project's files, for editors."""
