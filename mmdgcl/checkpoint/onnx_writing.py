"""Tracing a graph from an image of any size to ONNX, and checking it under ONNX Runtime."""

import importlib
import io
import json
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from mmdgcl.checkpoint.reading import DESCRIPTION_KEY
from mmdgcl.compat.patching import overridden
from mmdgcl.errors import InputError

VERSION = 1
_REMEDY = "End the output's name in .safetensors instead."


class _FromPixels(nn.Module):
    """Calls one method of a model on (height, width, 3) bytes."""

    def __init__(self, model: nn.Module, method: str) -> None:
        super().__init__()
        self.model, self.method = model, method

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        return getattr(self.model, self.method)(image.permute(2, 0, 1))


def to_onnx(
    model: nn.Module,
    method: str,
    outputs: Sequence[str],
    metadata: Mapping[str, Any],
    dynamo: bool = True,
) -> bytes:
    """Return an ONNX file whose input `image` is (height, width, 3) RGB bytes of any size.

    Args:
        model: A module on the CPU.
        method: The name of its method from a (3, height, width) image to a tuple of tensors.
        outputs: Their names. `count` or `scores` is checked on an image of another size.
        metadata: Plain data, which is stored as JSON with the format's version.
        dynamo: Use `torch.export`, and not TorchScript's tracer. MMDetection is written for the
            tracer, and takes `torch.export` many times as long.

    Raises:
        InputError: If torch is too old, or the model cannot be traced for images of any size.
    """
    # ONNX Runtime reports to its makers by default, from the moment that it is imported.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    # torch would fail on a missing extra only after tracing the model.
    for extra in ("onnx", "onnxscript", "onnxruntime"):
        importlib.import_module(extra)
    if torch.__version__ < "2.6":
        raise InputError(
            f"ONNX export needs torch 2.6 or later, not {torch.__version__}. {_REMEDY}"
        )
    graph = _FromPixels(model, method).eval().to(memory_format=torch.contiguous_format)
    # Before 2.8, `torch.export` keeps the traced image's choice of the shorter side for all.
    dynamo = dynamo and torch.__version__ >= "2.8"
    # The check, too, must take the steps that the graph takes.
    with torch.no_grad(), overridden(torch.onnx, "is_in_onnx_export", lambda: True):
        try:
            proto = (_exported if dynamo else _traced)(graph, outputs)
            stored = json.dumps({**metadata, "version": VERSION})
            proto.metadata_props.add(key=DESCRIPTION_KEY, value=stored)
            written = proto.SerializeToString()
            _check(written, graph, outputs)
        except Exception as error:  # The exporter and the runtime have many classes of their own.
            cause = str(error.__cause__ or error).strip().partition("\n")[0][:200].rstrip(".")
            raise InputError(
                f"This model cannot be exported to ONNX for images of any size ({cause}). {_REMEDY}"
            ) from error
    return written


def _export(graph: nn.Module, outputs: Sequence[str], **options: Any) -> Any:
    image = torch.zeros(600, 800, 3, dtype=torch.uint8)
    names: dict[str, Any] = {"input_names": ["image"], "output_names": list(outputs)}
    return torch.onnx.export(graph, (image,), opset_version=18, verbose=False, **names, **options)


def _antialiased_resize(g: Any, images: Any, size_hw: Any, *_: Any) -> Any:
    none = g.op("Constant", value_t=torch.empty(0))
    options = {"mode_s": "linear", "antialias_i": 1, "exclude_outside_i": 1}
    sizes = g.op("Concat", g.op("Constant", value_t=torch.tensor([1, 3])), size_hw, axis_i=0)
    return g.op("Resize", images, none, none, sizes, **options)


def _of_sizes(function: Callable[..., Tensor], *sizes: Any) -> Tensor:
    """Apply a function to sizes, which are tensors in a trace, and to constants."""
    return function(*(x if isinstance(x, Tensor) else torch.tensor(x) for x in sizes))


def _traced(graph: nn.Module, outputs: Sequence[str]) -> Any:
    import onnx

    torch.onnx.register_custom_op_symbolic("aten::_upsample_bilinear2d_aa", _antialiased_resize, 18)
    file, axes = io.BytesIO(), {name: {0: "found"} for name in outputs}
    axes |= {"image": {0: "height", 1: "width"}, "count": {}, "cells": {0: "rows", 1: "columns"}}
    # The tracer warns of each assertion on a size; `_check` finds the branches that matter.
    with (
        warnings.catch_warnings(),
        overridden(torch, "sym_min", partial(_of_sizes, torch.minimum)),
        overridden(torch, "sym_max", partial(_of_sizes, torch.maximum)),
    ):
        warnings.simplefilter("ignore")
        _export(graph, outputs, f=file, dynamic_axes=axes, dynamo=False)
    return onnx.load_from_string(file.getvalue())


def _exported(graph: nn.Module, outputs: Sequence[str]) -> Any:
    free = torch.export.Dim.DYNAMIC
    program = _export(graph, outputs, dynamic_shapes=({0: free, 1: free},), dynamo=True)
    # The exporter's notes on each node hold the paths of this installation.
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()
    return program.model_proto


def _check(written: bytes, graph: nn.Module, outputs: Sequence[str]) -> None:
    """Raise if a branch on the traced image's size has spoilt the graph for another size."""
    import onnxruntime

    image = np.random.default_rng(0).integers(256, size=(333, 271, 3), dtype=np.uint8)
    name = "count" if "count" in outputs else "scores"
    session = onnxruntime.InferenceSession(written, providers=["CPUExecutionProvider"])
    found = float(session.run([name], {"image": image})[0].max(initial=0))
    expected = float(graph(torch.from_numpy(image))[outputs.index(name)].numpy().max(initial=0))
    if not abs(found - expected) <= 0.02 * expected + 0.01:
        raise ValueError(f"its {name} on a test image is {found:.3g}, and torch's {expected:.3g}")
