"""Holding out validation images from a training set."""

import hashlib
import os
import unicodedata
from collections.abc import Sequence

import numpy as np

from mmdgcl.errors import InputError


def split_indices(
    names: Sequence[str], fraction: float = 0.2, seed: int = 0, by: str = "name"
) -> tuple[list[int], list[int]]:
    """Split images into a training and a validation side, neither of them empty.

    Args:
        names: The images' paths below the data set's folder.
        fraction: The share to hold out.
        seed: Another seed gives another split.
        by: `name` decides by a hash of each name, less its suffix, so that an image keeps its side
            when others come and go; the share is then met on average. `shuffle` takes exactly that
            share of a seeded shuffle, for sets that never change. `last` takes the last names, for
            frames in the order of time.

    Returns:
        The indices of the training side and of the validation side, each ascending.

    Raises:
        InputError: There are fewer than two images, or `fraction` or `by` is out of range.
    """
    if not 0 < fraction < 1:
        raise InputError(f"The held-out fraction is {fraction}; it must lie between 0 and 1.")
    if (n := len(names)) < 2:
        raise InputError(f"Cannot hold out validation images from {n}; add at least two images.")
    held = round(n * fraction)
    if by == "name":
        draws = np.array([_draw(name, seed) for name in names])
        order, held = draws.argsort(kind="stable"), int((draws < fraction).sum())
    elif by == "shuffle":
        # RandomState's stream is frozen, so a split is the same under every numpy.
        order = np.random.RandomState(seed).permutation(n)
    elif by == "last":
        order = np.arange(n)[::-1]
    else:
        raise InputError(f"holdout.by={by!r} is unknown; use 'name', 'shuffle' or 'last'.")
    held = min(max(held, 1), n - 1)
    return sorted(order[held:].tolist()), sorted(order[:held].tolist())


def _draw(name: str, seed: int) -> float:
    """A number from 0 to 1 that depends on these alone, on every system."""
    key = unicodedata.normalize("NFC", os.path.splitext(name.replace("\\", "/"))[0]).casefold()
    digest = hashlib.sha256(f"{seed}/{key}".encode(errors="backslashreplace")).digest()
    return int.from_bytes(digest[:6], "big") / 2**48
