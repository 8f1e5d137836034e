"""The mathematics of the scores."""
