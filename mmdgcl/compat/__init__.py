"""Patches of the mm* packages, one module each, behind `install`."""


def install(detection: bool = True) -> None:
    """Apply the patches, once each.

    Args:
        detection: Also import and patch MMDetection, which a counter does not need.
    """
    if detection:
        from mmdgcl.compat import mmcv_ops

        mmcv_ops.install()
