"""Real coding clients, cut off from the network and run against a scripted model."""
