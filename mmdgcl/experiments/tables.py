"""What the experiments' tables share: a cell's mean, spread and interval, and the CSV file."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mmdgcl.functional.metrics.resampling import DRAWS
from mmdgcl.io.atomic import atomic_path
from mmdgcl.io.records import RecordWriter

LEGEND = "± standard deviation over seeds; [95% bootstrap interval over images]"


def with_draws(value: float, draws: Sequence[float] | None) -> list[float]:
    """Return a score followed by its bootstrap samples, which are NaN if it has none."""
    return [value, *(draws or [np.nan] * DRAWS)]


class Estimate(NamedTuple):
    """A figure of a table. Each part is None where it is undefined.

    Attributes:
        value: The figure, from the scores' means over seeds.
        std: The standard deviation of the seeds' own figures.
        low: The lower end of the 95% bootstrap interval of `value`.
        high: Its upper end.
    """

    value: float | None = None
    std: float | None = None
    low: float | None = None
    high: float | None = None

    @classmethod
    def of(cls, sampled: np.ndarray, by_seed: Any = ()) -> "Estimate":
        """Summarise a figure that is followed by its bootstrap samples."""
        draws = sampled[1:][~np.isnan(sampled[1:])]
        enough = len(draws) >= 0.975 * DRAWS
        bounds = np.percentile(draws, [2.5, 97.5]) if enough else [np.nan] * 2
        spread = np.std(by_seed, ddof=1) if len(by_seed) > 1 else np.nan
        return cls(*(None if np.isnan(x) else float(x) for x in (sampled[0], spread, *bounds)))

    @classmethod
    def mean(cls, seeds: Sequence[Sequence[float]]) -> "Estimate":
        """Average scores over seeds; each may be followed by its bootstrap samples."""
        return cls.of(np.mean(seeds, axis=0), [row[0] for row in seeds]) if len(seeds) else cls()

    def text(self, digits: int = 1, gap: str = " ") -> str:
        """Return `value ± std [low, high]`, with `gap` before the interval."""
        if self.value is None:
            return "-"
        value, std, low, high = ("" if x is None else f"{x:.{digits}f}" for x in self)
        return value + (std and f" ± {std}") + (low and f"{gap}[{low}, {high}]")


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Write a CSV file atomically. Users' names stay text in a spreadsheet."""
    with atomic_path(path) as partial, partial.open("w", newline="", encoding="utf-8") as file:
        writer = RecordWriter(file, "csv", dict.fromkeys(columns, ""))
        for row in rows:
            writer.write(dict(zip(columns, row, strict=True)))
