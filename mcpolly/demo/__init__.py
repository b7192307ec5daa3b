"""What `mcpolly demo` shows."""

BANNER = "This is a demo. The agents are simulated, and the database is deleted when it ends."
