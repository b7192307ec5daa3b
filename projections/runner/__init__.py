"""What keeps projections current: inline, in the background, and by rebuilding."""
