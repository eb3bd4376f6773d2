"""The `init` command, which writes a new project."""
