"""The MCP server, through which an assistant can check and grow a project."""
