"""Training and testing over configs and seeds."""
