"""Counters as files that need no config: ONNX, or safetensors."""

import importlib
import json
import os
from pathlib import Path

import torch
from torch import Tensor, nn

from mmdgcl.checkpoint.models import load_model, save_safetensors
from mmdgcl.errors import InputError
from mmdgcl.inference.counting_engine import SizeRange, Weights, load_counter
from mmdgcl.io.atomic import atomic_path
from mmdgcl.models.counting import CrowdCounter
from mmdgcl.tasks import is_counter

ONNX_FORMAT_VERSION = 1


class _ImageToCount(nn.Module):
    """The counter's own preprocessing and forward, without tiles."""

    def __init__(self, counter: CrowdCounter) -> None:
        super().__init__()
        self.counter = counter

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        counter = self.counter
        fitted, _ = counter.data_preprocessor.fit(image.permute(2, 0, 1), counter.size_multiple)
        cells = counter.maps(fitted)[0][0, 0]
        return cells.sum(1).sum(), cells


def export_onnx(
    weights: Weights, path: str | os.PathLike[str], size_range: SizeRange = None
) -> None:
    """A graph from `image`, (height, width, 3) RGB bytes of any size, to `count` and `cells`."""
    # torch would fail on a missing extra only after tracing the model.
    for extra in ("onnx", "onnxscript"):
        importlib.import_module(extra)
    counter = load_counter(weights, size_range).to(memory_format=torch.contiguous_format)
    free = torch.export.Dim.DYNAMIC
    program = torch.onnx.export(
        _ImageToCount(counter).eval(),
        (torch.zeros(600, 800, 3, dtype=torch.uint8),),
        input_names=["image"],
        output_names=["count", "cells"],
        dynamic_shapes=({0: free, 1: free},),
        opset_version=18,
        dynamo=True,
        verbose=False,
    )
    assert program is not None
    # The exporter's notes on each node hold the paths of this installation.
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()
    program.model.metadata_props["mmdgcl"] = json.dumps(
        {"version": ONNX_FORMAT_VERSION, "size_range": counter.data_preprocessor.size_range}
    )
    with atomic_path(path) as partial:
        program.save(partial, external_data=False)


def export(
    weights: Weights, path: str | os.PathLike[str], size_range: SizeRange = None, half: bool = False
) -> None:
    """Writes the format that the suffix of `path` names."""
    suffix = Path(path).suffix.lower()
    if weights is not None and Path(weights).resolve() == Path(path).resolve():
        raise InputError(f"{path} is the input; choose another name for the output.")
    if suffix == ".onnx" and not half:
        export_onnx(weights, path, size_range)
    elif suffix == ".safetensors":
        model, description = load_model(weights)
        if not is_counter(description["model"]):
            raise InputError(f"{weights} holds a detector; only counters can be exported.")
        if size_range is not None:
            stored = description["model"].setdefault("data_preprocessor", {})
            stored.setdefault("type", "CountPreprocessor")
            stored["size_range"] = None if size_range == "full" else list(size_range)
        save_safetensors(model, description, path, half)
    else:
        raise InputError(f"{path}: end the name in .onnx or .safetensors; --half needs the latter.")
