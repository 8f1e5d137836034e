"""Training through domains in sequence."""
