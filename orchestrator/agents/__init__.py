"""Runs a team's own agent, and serves it the tools of each attempt over MCP."""
