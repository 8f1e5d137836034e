"""Goes once `inference` imports `one_ahead` from `sources`."""

from mmdgcl.io.media.sources import one_ahead

__all__ = ["one_ahead"]
