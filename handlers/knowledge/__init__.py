"""Knowledge: documents, cut into chunks, and found by their words and their meaning."""
