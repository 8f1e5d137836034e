"""Counters and detectors as files that need no config: ONNX, or safetensors."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from mmdgcl.accel import optimize
from mmdgcl.checkpoint.description import check_description
from mmdgcl.checkpoint.models import load_model, save_safetensors
from mmdgcl.checkpoint.onnx_writing import to_onnx
from mmdgcl.checkpoint.ready import BUNDLED, weights_path
from mmdgcl.engine.config import load_config
from mmdgcl.errors import InputError
from mmdgcl.io.atomic import Output
from mmdgcl.io.digests import file_digest
from mmdgcl.models.counting.preprocessor import checked_size_range
from mmdgcl.tasks import is_counter

PathArgument = str | os.PathLike[str] | None
SizeRange = Sequence[int] | Literal["full"] | None


def export(
    weights: PathArgument = None,
    path: PathArgument = None,
    size_range: SizeRange = None,
    half: bool = False,
    config: PathArgument = None,
) -> Path:
    """Write a counter or a detector as ONNX, or as safetensors without the training state.

    Args:
        weights: A checkpoint or a ready model's name. By default the bundled counter.
        path: The output, ending in `.onnx` or `.safetensors`. By default `counter.onnx` or
            `detector.onnx`. Only an unchanged export of the same weights is replaced.
        size_range: Another range for a counter's short side; `"full"` never resizes. The count's
            90% range was not measured at another, and is then left out.
        half: Store the convolutions' kernels in float16; for safetensors only.
        config: The model's config, for a checkpoint that does not describe its model.

    Returns:
        The path of the file.

    Raises:
        InputError: If the weights cannot be opened, the path holds another file, or the model is
            of a kind that ONNX export does not cover.
    """
    suffix = ".onnx" if path is None else Path(path).suffix.lower()
    if suffix != ".safetensors" and (half or suffix != ".onnx"):
        raise InputError("End the output's name in .onnx or .safetensors; --half needs the latter.")
    weights = BUNDLED if weights is None else weights
    model, description = load_model(weights, None if config is None else load_config(config))
    counts = is_counter(description["model"])
    if not counts and not (description.get("classes") and description.get("test_pipeline")):
        raise InputError(
            f"{config or weights} lacks the names of the classes or a test pipeline; give --config "
            "with `metainfo = dict(classes=...)` and `test_pipeline` at its top level."
        )
    if size_range is not None:
        if not counts:
            raise InputError(f"{weights} holds a detector; leave out --size-range and --full-size.")
        _set_size_range(model, description, size_range)
    output = _output(weights, Path(path or ("counter.onnx" if counts else "detector.onnx")))
    with output.writing() as partial:
        if suffix == ".onnx":
            partial.write_bytes(_onnx(model, description, counts))
        else:
            # A config may hold what a description must not, and the file would never open.
            check_description(description, f"An export of {config or weights}")
            save_safetensors(model, description, partial, half)
    return output.path


def _output(weights: str | os.PathLike[str], path: Path) -> Output:
    source = weights_path(weights)
    if source.resolve() == path.resolve():
        raise InputError(f"{path} is the input; choose another name for the output.")
    output = Output(path, origin=file_digest(source))
    # A script that named this path would otherwise go on with the old file.
    if not output.is_free():
        raise InputError(
            f"{path} exists, and is not an unchanged export of these weights. Choose another name, "
            "or delete it."
        )
    return output


def _set_size_range(model: Any, description: dict[str, Any], size_range: SizeRange) -> None:
    full = isinstance(size_range, str) and size_range == "full"
    chosen = None if full else checked_size_range(size_range)  # type: ignore[arg-type]
    if chosen != model.data_preprocessor.size_range:
        model.data_preprocessor.size_range = chosen
        stored = description["model"].get("data_preprocessor") or {"type": "CountPreprocessor"}
        description["model"]["data_preprocessor"] = {**stored, "size_range": chosen}
        description.pop("count_range", None)


def _onnx(model: Any, description: dict[str, Any], counts: bool) -> bytes:
    if counts:
        metadata = description | {"size_range": model.data_preprocessor.size_range}
        # Of the rewrites, only MPCount's cheaper order reaches a traced graph.
        return to_onnx(optimize(model), "export_graph", ("count", "cells"), metadata)
    # It imports MMDetection, which a counter does without.
    from mmdgcl.checkpoint.detector_graph import DetectorGraph

    graph = DetectorGraph(model, description["test_pipeline"])
    return to_onnx(graph, "forward", ("boxes", "scores", "labels"), description, dynamo=False)
