"""Starts and grows projects: `init`, `add`, `schema` and the MCP server."""
