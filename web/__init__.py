"""The HTTP doors: MCP, the JSON API and pages. They translate, and nothing else."""
