"""Every rewrite of a model for speed."""
