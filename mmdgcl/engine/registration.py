"""The work of `mmdgcl.register_all_modules`."""

import functools
from typing import Any

from mmengine.registry import Registry, init_default_scope
from mmengine.runner import CheckpointLoader
from mmengine.utils import apply_to
from torch import is_tensor

from mmdgcl import compat, registry
from mmdgcl.checkpoint.description import stored_classes
from mmdgcl.checkpoint.ready import is_ready
from mmdgcl.checkpoint.weights import read_weights


@functools.cache
def _open_our_weights() -> None:
    """Teach MMEngine's loader the weights that `torch.load` cannot open, and leave it the rest."""
    theirs = CheckpointLoader._get_checkpoint_loader("")

    def load_from_local(filename: str, map_location: Any) -> Any:
        if not (is_ready(filename) or str(filename).lower().endswith(".safetensors")):
            return theirs(filename, map_location)
        checkpoint = read_weights(filename)
        if classes := stored_classes(checkpoint["meta"]):
            checkpoint["meta"]["dataset_meta"] = {"classes": tuple(classes)}
        return apply_to(checkpoint, is_tensor, lambda value: value.to(map_location or "cpu"))

    CheckpointLoader.register_scheme("", load_from_local, force=True)


def register(default_scope: bool) -> None:
    """Import all registered parts, and patch the mm* packages for MMDetection's own API."""
    compat.install(training=True)
    from mmdgcl.compat import mmdet_api  # noqa: F401

    for each in vars(registry).values():
        if isinstance(each, Registry):
            each.import_from_location()
    _open_our_weights()
    if default_scope:
        init_default_scope("mmdgcl")
