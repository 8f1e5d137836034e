"""MATLAB files, and the head positions in them."""

import io
import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from mmdgcl.errors import InputError
from mmdgcl.io.mat_layout import MAX_MAT_BYTES, check_layout

# ShanghaiTech, UCF-QNRF and UCF-CC-50, NWPU-Crowd, WorldExpo'10, the obvious, Mall and BRT.
_NAMES = ("location", "annpoints", "point_position", "points", "loc")


def read_variables(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Read a MATLAB file of version 4 to 7, as SciPy gives it.

    Raises:
        InputError: It is damaged, too large, or of version 7.3.
    """
    from scipy.io import matlab

    try:
        if os.path.getsize(path) > MAX_MAT_BYTES:
            raise InputError(
                f"{path}: larger than {MAX_MAT_BYTES >> 20} MiB; save the labels alone"
            )
        with open(path, "rb") as file:
            data = file.read()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; check the path and its permissions") from None
    try:
        if matlab.matfile_version(io.BytesIO(data))[0] == 1:
            check_layout(data)
        return matlab.loadmat(io.BytesIO(data))
    except NotImplementedError:
        raise InputError(f"{path}: a MATLAB v7.3 file; save it again with '-v7'") from None
    except Exception as error:  # SciPy raises errors of many types.
        cause = " ".join(str(error).split())[:200]
        raise InputError(f"{path}: not a whole MATLAB file ({cause}); copy it again") from None


def read_mat_points(path: str | os.PathLike[str]) -> np.ndarray:
    """Read a file's head positions as (N, 2) float32 xy, unchanged in number and order."""
    return find_points(read_variables(path), path)


def find_points(variables: dict[str, Any], path: object) -> np.ndarray:
    """Return the array with a name that a known data set uses, or else the only Nx2 array.

    Raises:
        InputError: No array, or several, could be the heads.
    """
    arrays = [pair for name, value in variables.items() for pair in _arrays(name, value)]
    known = [(name, array) for name, array in arrays if name.lower() in _NAMES]
    found = known or [(n, a) for n, a in arrays if a.ndim == 2 and a.shape[1] == 2]
    if not found and len(arrays) == 1:
        found = arrays
    if len(found) != 1 or (found[0][1].size and found[0][1].shape[1:] != (2,)):
        held = ", ".join(f"{name!r} {array.shape}" for name, array in arrays[:6]) or "no numbers"
        raise InputError(
            f"{path}: holds {held}; save the heads as one Nx2 array of x and y named 'annPoints'"
        )
    with np.errstate(all="ignore"):
        points = found[0][1].astype(np.float32).reshape(-1, 2)
    if not np.isfinite(points).all():
        raise InputError(f"{path}: a point is not a finite number; fix or remove it")
    return points


def _arrays(name: str, value: Any) -> Iterator[tuple[str, np.ndarray]]:
    """Every array of real numbers within cells and structs, with the name of its field."""
    if not isinstance(value, np.ndarray | np.void) or name.startswith("__"):
        return
    if value.dtype.names:
        for field in value.dtype.names:
            yield from _arrays(field, value[field])
    elif value.dtype == object:
        for item in value.flat:
            yield from _arrays(name, item)
    elif value.dtype.kind in "uif":
        yield name, np.asarray(value)
