"""Hooks and telemetry: what is seen of agents without their asking, as the same events."""
