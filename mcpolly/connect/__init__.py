"""Set a coding client up to report to a server, and take that back."""
