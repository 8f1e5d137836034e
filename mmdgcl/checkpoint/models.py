"""Models from files of weights that describe themselves."""

import json
import os
from typing import Any

import torch
from safetensors.torch import save
from torch import nn

from mmdgcl.checkpoint.description import build_described
from mmdgcl.checkpoint.reading import DESCRIPTION_KEY
from mmdgcl.checkpoint.weights import BUNDLED, load_state, read_weights
from mmdgcl.io.atomic import atomic_path


def load_model(weights: str | os.PathLike[str] | None = None) -> tuple[nn.Module, dict[str, Any]]:
    """The model in eval mode on the CPU, and its description. None is the bundled counter."""
    weights = BUNDLED if weights is None else weights
    checkpoint = read_weights(weights)
    description = checkpoint["meta"].get(DESCRIPTION_KEY)
    model = build_described(description, str(weights))
    load_state(model, checkpoint["state_dict"], weights)
    return model.eval(), description


def save_safetensors(
    model: nn.Module, description: dict[str, Any], path: str | os.PathLike[str], half: bool = False
) -> None:
    """The weights and their description; `half` stores the convolutions' kernels in float16."""
    state = {
        key: (value.to(torch.float16) if half and value.ndim == 4 else value).contiguous()
        for key, value in model.state_dict().items()
    }
    with atomic_path(path) as partial:
        partial.write_bytes(save(state, {DESCRIPTION_KEY: json.dumps(description)}))
