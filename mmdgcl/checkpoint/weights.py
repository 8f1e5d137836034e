"""From a file of weights, in any layout that we know, into a model."""

import os
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from mmdgcl.checkpoint.description import describe
from mmdgcl.checkpoint.detr_layout import convert_hub_detr, is_hub_detr
from mmdgcl.checkpoint.mpcount_layout import convert_published, is_published
from mmdgcl.checkpoint.reading import DESCRIPTION_KEY, local_file, read_checkpoint
from mmdgcl.checkpoint.ready import BUNDLED, DETR_R50, HUB_DETR, weights_path
from mmdgcl.errors import InputError

BUNDLED_PATH = Path(weights_path(BUNDLED))


def read_weights(weights: str | os.PathLike[str]) -> dict[str, Any]:
    """Read a file, an address or a ready model, as a checkpoint in our layout.

    Returns:
        A dict with at least `state_dict` and `meta`.

    Raises:
        InputError: The file is missing or damaged, or could run code.
    """
    path = local_file(weights_path(weights))
    checkpoint = read_checkpoint(path)
    if is_hub_detr(checkpoint["state_dict"]):
        # Other DETRs have the same keys, with other classes or strides.
        if weights != DETR_R50:
            HUB_DETR.check(path)
        checkpoint["state_dict"], description = convert_hub_detr(checkpoint["state_dict"])
        checkpoint["meta"][DESCRIPTION_KEY] = description
    if is_published(checkpoint["state_dict"]):
        checkpoint["state_dict"], model = convert_published(checkpoint["state_dict"])
        checkpoint["meta"] |= {DESCRIPTION_KEY: describe(model), "published": True}
    return checkpoint


def check_fit(model: nn.Module, state: dict[str, Tensor], source: object) -> None:
    """Raise unless `state` has exactly the model's keys and shapes. MMEngine would only log it."""
    wanted = model.state_dict()
    faults = {
        # Checkpoints from before torch 0.4.1, like some ImageNet ones, have no step counters.
        "missing": [k for k in wanted if k not in state and "num_batches_tracked" not in k],
        "unexpected": [key for key in state if key not in wanted],
        "of another shape": [k for k in wanted if k in state and state[k].shape != wanted[k].shape],
    }
    found = [f"{len(keys)} {kind} (such as {keys[0]})" for kind, keys in faults.items() if keys]
    if found:
        raise InputError(
            f"The weights in {source} do not fit this model: {', '.join(found)}. Use the config "
            "that they were trained with."
        )


def load_state(model: nn.Module, state: dict[str, Tensor], source: object) -> None:
    """Load `state` into a model that it fits exactly; `source` names it in messages."""
    check_fit(model, state, source)
    model.load_state_dict(state, strict=False)
