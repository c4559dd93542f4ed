"""Training and testing with Lightning, logged to W&B."""
