"""From a file of weights, in any layout that we know, into a model."""

import os
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from mmdgcl.checkpoint.description import describe
from mmdgcl.checkpoint.mpcount_layout import convert_published, is_published
from mmdgcl.checkpoint.reading import DESCRIPTION_KEY, read_checkpoint
from mmdgcl.errors import InputError

BUNDLED = "bundled"
BUNDLED_PATH = Path(__file__).resolve().parents[1] / "weights" / "counter.safetensors"


def read_weights(weights: str | os.PathLike[str]) -> dict[str, Any]:
    """A checkpoint in our layout. `"bundled"` names the packaged counter."""
    checkpoint = read_checkpoint(BUNDLED_PATH if weights == BUNDLED else weights)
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
    check_fit(model, state, source)
    model.load_state_dict(state, strict=False)
