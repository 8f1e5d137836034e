"""Head points, one module a format."""
