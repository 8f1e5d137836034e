"""The inferencers, over one base."""
