"""Adapting a model to a site's own cameras."""
