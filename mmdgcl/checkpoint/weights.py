"""From a file of weights, in any layout that we know, into a model."""

import os
from collections.abc import Sequence
from typing import Any

from torch import Tensor, nn

from mmdgcl.checkpoint.description import describe
from mmdgcl.checkpoint.detr_layout import convert_hub_detr, is_hub_detr
from mmdgcl.checkpoint.mpcount_layout import convert_published, is_published
from mmdgcl.checkpoint.reading import DESCRIPTION_KEY, read_checkpoint
from mmdgcl.checkpoint.ready import DETR_R50, HUB_DETR, weights_path
from mmdgcl.errors import InputError
from mmdgcl.suggestions import nearest


def read_weights(weights: str | os.PathLike[str]) -> dict[str, Any]:
    """Read a file, an address or a ready model, as a checkpoint in our layout.

    Returns:
        A dict with at least `state_dict` and `meta`.

    Raises:
        InputError: The file is missing or damaged, or could run code.
    """
    path = weights_path(weights)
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


def misfit(wanted: dict[str, Tensor], state: dict[str, Tensor]) -> str:
    """Say how the keys and shapes of `state` differ from those `wanted`; "" if they do not."""
    faults = {
        # Checkpoints from before torch 0.4.1, like some ImageNet ones, have no step counters.
        "missing": [k for k in wanted if k not in state and "num_batches_tracked" not in k],
        "unexpected": [key for key in state if key not in wanted],
        "of another shape": [k for k in wanted if k in state and state[k].shape != wanted[k].shape],
    }
    return ", ".join(
        f"{len(keys)} {kind} (such as {keys[0]})" for kind, keys in faults.items() if keys
    )


def load_state(
    model: nn.Module, state: dict[str, Tensor], source: object, exclude: Sequence[str] | None = ()
) -> None:
    """Load weights that fit a model exactly. MMEngine would only log those that do not.

    Args:
        model: The model to change.
        state: The weights.
        source: Names the weights in messages.
        exclude: Layers or parameters, by their dotted names, that keep their present values.

    Raises:
        InputError: A key or a shape differs, or an excluded name is in neither.
    """
    wanted = model.state_dict()
    names = [exclude] if isinstance(exclude, str) else exclude or ()
    prefixes = tuple(f"{name.rstrip('.')}." for name in names)
    for prefix in prefixes:
        if not any(f"{key}.".startswith(prefix) for key in (*wanted, *state)):
            layers = {key.rpartition(".")[0] for key in wanted}
            near = nearest(prefix, layers, cutoff=0) or ""
            raise InputError(f"load_exclude has {prefix[:-1]}, which is no layer. Is it {near}?")
    wanted, state = (
        {key: value for key, value in each.items() if not f"{key}.".startswith(prefixes)}
        for each in (wanted, state)
    )
    if found := misfit(wanted, state):
        raise InputError(
            f"The weights in {source} do not fit this model: {found}. Use the config that they "
            "were trained with or, to train such layers anew, list them in its `load_exclude`."
        )
    model.load_state_dict(state, strict=False)
