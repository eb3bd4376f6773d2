"""Turns DataflowSpec rows into the files of a project, for `import`."""
