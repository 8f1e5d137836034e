"""Ranges of height and visibility that say which people a miss rate counts."""

import difflib
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mmdgcl.errors import InputError

Range = tuple[float, float]
ANY: Range = (-math.inf, math.inf)


@dataclass(frozen=True)
class Subset:
    """Both ends of each range are inside it. Heights are in pixels of the original image."""

    height: Range = ANY
    visibility: Range = ANY

    def holds(self, height: np.ndarray, visibility: np.ndarray) -> np.ndarray:
        (h0, h1), (v0, v1) = self.height, self.visibility
        return (h0 <= height) & (height <= h1) & (v0 <= visibility) & (visibility <= v1)

    def __str__(self) -> str:
        return f"height {describe(self.height)}, visibility {describe(self.visibility)}"


SUBSETS = {
    "reasonable": Subset((50, math.inf), (0.65, math.inf)),
    "small": Subset((50, 75), (0.65, math.inf)),
    "heavy": Subset((50, math.inf), (0.2, 0.65)),
    "all": Subset((20, math.inf), (0.2, math.inf)),
    "bare": Subset((50, math.inf), (0.9, math.inf)),
    "partial": Subset((50, math.inf), (0.65, 0.9)),
    "heavy_reploss": Subset((50, math.inf), (0, 0.65)),
}

# Names of `SUBSETS`, or one's own as {name: dict(height=(low, high), visibility=(low, high))},
# or a list of both kinds. None leaves an end open.
SubsetSpec = str | Mapping[str, Any] | Sequence[str | Mapping[str, Any]]


def describe(bounds: Range) -> str:
    low, high = bounds
    if high == math.inf:
        return "any" if low == -math.inf else f">= {low:g}"
    return f"<= {high:g}" if low == -math.inf else f"{low:g}..{high:g}"


def resolve_subsets(spec: SubsetSpec) -> dict[str, Subset]:
    if isinstance(spec, str):
        if spec.lower() not in SUBSETS:
            near = difflib.get_close_matches(spec.lower(), SUBSETS, n=1)
            hint = f"did you mean {near[0]!r}?" if near else f"choose from {', '.join(SUBSETS)}."
            raise InputError(f"There is no subset {spec!r}; {hint}")
        return {spec.lower(): SUBSETS[spec.lower()]}
    if isinstance(spec, Mapping):
        return {name: _own_subset(name, ranges) for name, ranges in spec.items()}
    return {name: subset for part in spec for name, subset in resolve_subsets(part).items()}


def _own_subset(name: str, ranges: Subset | Mapping[str, Any]) -> Subset:
    try:
        subset = ranges
        if not isinstance(subset, Subset):
            subset = Subset(**{key: _range(*ends) for key, ends in subset.items()})
    except (AttributeError, TypeError, ValueError):
        raise InputError(
            f"Subset {name!r} is {ranges!r}; give `height` or `visibility` or both, each as a "
            "low and a high end, in that order."
        ) from None
    if subset.visibility[0] > 1:
        raise InputError(f"Subset {name!r} has {subset}; give visibility as a fraction, as 0.65.")
    if SUBSETS.get(name, subset) != subset:
        raise InputError(f"The subset {name!r} means {SUBSETS[name]}; give yours another name.")
    return subset


def _range(low: float | str | None, high: float | str | None) -> Range:
    bounds = (-math.inf if low is None else float(low), math.inf if high is None else float(high))
    if not bounds[0] <= bounds[1]:
        raise ValueError(bounds)
    return bounds
