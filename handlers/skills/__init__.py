"""The skills registry: instructions that are published once, and served to every agent."""
