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
    """Ranges, ends included, of height in pixels of the original image and of visible share."""

    height: Range = ANY
    visibility: Range = ANY

    def holds(self, height: np.ndarray, visibility: np.ndarray) -> np.ndarray:
        """Return which people lie within both ranges."""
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
# The toolbox marks unoccluded people by an infinite visibility; here they have 1.
_UNOCCLUDED = (1, math.inf)
CALTECH_SUBSETS = {
    **{name: SUBSETS[name] for name in ("reasonable", "all")},
    "large": Subset((100, math.inf), _UNOCCLUDED),
    "near": Subset((80, math.inf), _UNOCCLUDED),
    "medium": Subset((30, 80), _UNOCCLUDED),
    "far": Subset((20, 30), _UNOCCLUDED),
    "none": Subset((50, math.inf), _UNOCCLUDED),
    "partial": Subset((50, math.inf), (0.65, 0.999999)),
    "heavy": SUBSETS["heavy"],
}

# Names of `SUBSETS`, or one's own as {name: dict(height=(low, high), visibility=(low, high))},
# or a list of both kinds. None leaves an end open.
SubsetSpec = str | Mapping[str, Any] | Sequence[str | Mapping[str, Any]]


def describe(bounds: Range) -> str:
    """Return a range as text, such as `>= 50` or `0.2..0.65`."""
    low, high = bounds
    if high == math.inf:
        return "any" if low == -math.inf else f">= {low:g}"
    return f"<= {high:g}" if low == -math.inf else f"{low:g}..{high:g}"


def resolve_subsets(spec: SubsetSpec, named: Mapping[str, Subset] = SUBSETS) -> dict[str, Subset]:
    """Return the subsets that `spec` defines, or picks from the `named` ones.

    Raises:
        InputError: A name is unknown or is given other ranges, or a range is malformed.
    """
    if isinstance(spec, str):
        if spec.lower() not in named:
            near = difflib.get_close_matches(spec.lower(), named, n=1)
            hint = f"did you mean {near[0]!r}?" if near else f"choose from {', '.join(named)}."
            raise InputError(f"There is no subset {spec!r}; {hint}")
        return {spec.lower(): named[spec.lower()]}
    if isinstance(spec, Mapping):
        return {name: _own_subset(name, ranges, named) for name, ranges in spec.items()}
    return dict(item for part in spec for item in resolve_subsets(part, named).items())


def _own_subset(
    name: str, ranges: Subset | Mapping[str, Any], named: Mapping[str, Subset]
) -> Subset:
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
    if named.get(name, subset) != subset:
        raise InputError(f"The subset {name!r} means {named[name]}; give yours another name.")
    return subset


def _range(low: float | str | None, high: float | str | None) -> Range:
    bounds = (-math.inf if low is None else float(low), math.inf if high is None else float(high))
    if not bounds[0] <= bounds[1]:
        raise ValueError(bounds)
    return bounds
