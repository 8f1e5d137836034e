"""Registered model parts. Importing them does not import mmdet."""

from mmdgcl.models import backbones, counting, detection, norms, pyramid

__all__ = ["backbones", "counting", "detection", "norms", "pyramid"]
