"""Alerts: rules, the matcher that applies them, and the outbox that sends what they fire."""
