"""Patches of the mm* packages, behind `install`. docs/architecture.md lists their effects."""

import threading

_lock = threading.RLock()


def install(detection: bool = True, training: bool = False) -> None:
    """Apply the permanent patches. It may be called again, and from several threads.

    Args:
        detection: Also import and patch MMDetection, which a counter does not need.
        training: Also apply the one fix that changes a detector's float32 losses.

    Raises:
        InputError: MMDetection does not accept the installed MMCV or MMEngine.
    """
    with _lock:
        from mmdgcl.compat import config_packages, config_text

        config_packages.install()
        config_text.install()
        if detection:
            from mmdgcl.compat import mmcv_ops

            mmcv_ops.install()
            # It imports mmdet.models, which needs the ops, and applies each fix once.
            from mmdgcl.compat import mmdet_fixes

            if training:
                mmdet_fixes.keep_ignore_regions()
