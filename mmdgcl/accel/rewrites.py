"""`optimize`: which layers are rewritten, and the switch."""

import os
from typing import TypeVar

from torch import nn

from mmdgcl.accel.convolutions import speed_up_detector
from mmdgcl.accel.hardware import PRECISIONS
from mmdgcl.accel.precision import set_precision
from mmdgcl.accel.prediction import chunk_perceptrons, use_int8
from mmdgcl.errors import InputError

Model = TypeVar("Model", bound=nn.Module)


def optimize(model: Model, precision: str | None = None, *, enabled: bool = True) -> Model:
    """Rewrite a counter or a detector in place for speed, and set the precision it predicts in."""
    if precision not in (None, *(known := (*PRECISIONS, "int8"))):
        raise InputError(f"The precision {precision!r} is unknown; choose one of {known}.")
    set_precision(model, "fp32" if precision == "int8" else precision)
    if enabled and os.environ.get("MMDGCL_OPTIMIZE") != "0" and next(model.parameters()).is_cpu:
        speed_up_detector(model)
        if precision is not None:
            chunk_perceptrons(model)
        if precision == "int8":
            use_int8(model)
    return model
