"""Every rewrite of a model for speed, behind `optimize`."""

from mmdgcl.accel.rewrites import optimize

__all__ = ["optimize"]
