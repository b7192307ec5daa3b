"""What is PostgreSQL's own. It needs the extra `postgres`."""
