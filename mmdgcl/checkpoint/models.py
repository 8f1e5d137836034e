"""Building a model from its weights, and saving one so that it needs no config."""

import copy
import json
import os
from collections.abc import Mapping
from typing import Any

from mmengine.config import Config, ConfigDict
from safetensors.torch import save
from torch import Tensor, nn

from mmdgcl import tasks
from mmdgcl.checkpoint.description import (
    MissingLoss,
    build_described,
    check_extras,
    describe_config,
    stored_classes,
)
from mmdgcl.checkpoint.reading import DESCRIPTION_KEY, guarding_mmengine, to_json
from mmdgcl.checkpoint.ready import BUNDLED
from mmdgcl.checkpoint.weights import load_state, read_weights
from mmdgcl.compat.patching import in_scope
from mmdgcl.errors import InputError
from mmdgcl.io.atomic import atomic_path
from mmdgcl.registry import MODELS, naming_unregistered


def build_model(model: Mapping[str, Any], scope: str | None = "mmdgcl") -> nn.Module:
    """Build the `model` of a config, which is the user's own code and may name any part."""
    tasks.prepare(model)
    with in_scope(scope), guarding_mmengine(), naming_unregistered():
        # Some of MMDetection's parts change their settings.
        return MODELS.build(ConfigDict(copy.deepcopy(model)))


def load_model(
    weights: str | os.PathLike[str] | None = None, config: Config | None = None
) -> tuple[nn.Module, dict[str, Any]]:
    """Build a counter or a detector, and load its weights.

    Args:
        weights: A file, an address or a ready model's name. By default the bundled counter.
        config: A config from `load_config`, whose model is built in place of the one that the
            weights describe. MMDetection's checkpoints and bare state dicts need one.

    Returns:
        The model, in eval mode on the CPU, and its description.

    Raises:
        InputError: The file cannot be opened safely, or does not fit the model.
    """
    weights = BUNDLED if weights is None else weights
    checkpoint = read_weights(weights)
    description = checkpoint["meta"].get(DESCRIPTION_KEY)
    if config is None:
        model = build_described(description, str(weights))
    else:
        if not isinstance(config.get("model"), Mapping):
            raise InputError(f"{config.filename} has no `model`; give these weights' own config.")
        stored = description if isinstance(description, dict) else {}
        named = (config.get("metainfo") or {}).get("classes")
        description = describe_config(config, named or stored_classes(checkpoint["meta"]))
        # What was measured for the weights holds for the same model only.
        if json.dumps(stored.get("model"), default=str) == json.dumps(description["model"]):
            description |= check_extras(stored, str(weights))
        model = build_model(config.model, description["scope"])
    missing = [name for name, part in model.named_modules() if isinstance(part, MissingLoss)]
    state = checkpoint["state_dict"]
    held = [name for name in missing if any(key.startswith(f"{name}.") for key in state)]
    load_state(model, state, weights, exclude=held)
    return model.eval(), description


def save_safetensors(
    model: nn.Module,
    description: dict[str, Any],
    path: str | os.PathLike[str],
    half: bool = False,
    extra: tuple[dict[str, Tensor], dict[str, str]] | None = None,
) -> None:
    """Save a model's weights with their description, whole or not at all.

    Args:
        model: A counter or a detector.
        description: From `load_model` for unchanged weights; `Runner.description` after training.
        path: The file to write.
        half: Store the convolutions' kernels in float16.
        extra: More tensors, whose keys start with `moments/`, and more metadata.
    """
    check_extras(description, str(path))
    # A copy each, since safetensors refuses weights that layers share.
    state = {
        key: (value.half() if half and value.ndim == 4 else value.clone()).contiguous()
        for key, value in model.state_dict().items()
    }
    tensors, metadata = extra or ({}, {})
    with atomic_path(path) as partial:
        metadata = {**metadata, DESCRIPTION_KEY: to_json(description)}
        partial.write_bytes(save(state | tensors, metadata))
