"""MCPolly: a flight recorder and control tower for AI agents."""
