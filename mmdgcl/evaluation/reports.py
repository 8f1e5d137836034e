"""Scores as tables for people and as flat records for programs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from rich import box
from rich.table import Table
from rich.text import Text

from mmdgcl.functional.detection_scores import OTHER_SCORES, Scores
from mmdgcl.functional.metrics.count_errors import ImageErrors, count_scores, weighted_scores
from mmdgcl.functional.metrics.resampling import MIN_IMAGES, draw_images, interval
from mmdgcl.functional.metrics.subsets import describe
from mmdgcl.io.records import printable

# The counting scores that a table shows, with their headings and formats.
_COUNT_COLUMNS = {
    "mae": ("MAE", ".1f"),
    "rmse": ("RMSE", ".1f"),
    "bias": ("Bias", "+.1f"),
    "relative_error": ("Rel. error", ".0%"),
    "game1": ("GAME(1)", ".1f"),
    "f1": ("F1", ".2f"),
    "range_held": ("In range", ".0%"),
}


@dataclass(frozen=True)
class CountScores:
    """A counter's scores on one camera's whole view, on one of its zones, or on all images.

    Attributes:
        camera: None for all cameras together.
        zone: None for the whole view.
        images: How many images were scored.
        people: The true count of an average one.
        values: Each score, or None where the labels or the weights cannot give it.
        intervals: The 95% bootstrap interval of each defined score; none under three images.
    """

    camera: str | None
    zone: str | None
    images: int
    people: float
    values: dict[str, float | None]
    intervals: dict[str, tuple[float, float]]

    @classmethod
    def of(cls, camera: str | None, zone: str | None, rows: Sequence[ImageErrors]) -> "CountScores":
        """Return the scores of some images' errors."""
        values = {key: None if np.isnan(x) else x for key, x in count_scores(rows).items()}
        draws = weighted_scores(rows, draw_images(len(rows))) if len(rows) >= MIN_IMAGES else {}
        intervals = {key: ends for key in draws if (ends := interval(draws[key]))}
        people = float(np.mean([row.true for row in rows]))
        return cls(camera, zone, len(rows), people, values, intervals)

    def record(self) -> dict[str, Any]:
        """Return the scores as JSON data.

        Returns:
            The flat object that `mmdgcl score --json` prints.
        """
        head = dict(camera=self.camera, zone=self.zone, images=self.images, people=self.people)
        return head | self.values | interval_keys(self.values, self.intervals)


def interval_keys(
    keys: Mapping[str, Any], intervals: Mapping[str, Sequence[float]]
) -> dict[str, float | None]:
    """Return `KEY_low` and `KEY_high` for each of `keys`, None where it has no interval."""
    return {
        f"{key}_{name}": intervals[key][end] if key in intervals else None
        for key in keys
        for end, name in enumerate(("low", "high"))
    }


def comparison_records(detectors: Mapping[str, Scores]) -> list[dict[str, Any]]:
    """Return each detector's scores and intervals, with `KEY_diff` against the first one's."""
    baseline, records = next(iter(detectors.values())), []
    for name, scores in detectors.items():
        record = {"detections": name, **scores.values}
        record |= interval_keys(scores.curves, scores.intervals)
        if scores is not baseline:
            for key, three in scores.difference(baseline).items():
                record |= zip(
                    (f"{key}_diff{end}" for end in ("", "_low", "_high")), three, strict=True
                )
        records.append(record)
    return records


def skipped_line(skipped: Mapping[str, int]) -> str:
    """Return the sentence that ends a run, from the numbers of things that each reason left out."""
    return f"Skipped {'; '.join(f'{n:,} {why}' for why, n in skipped.items()) or 'nothing'}."


def count_table(rows: Sequence[CountScores]) -> Table:
    """Return a row for each camera and zone, with each score's interval below it."""
    keys = [key for key in _COUNT_COLUMNS if any(row.values[key] is not None for row in rows)]
    headings = ["Images", "People", *(_COUNT_COLUMNS[key][0] for key in keys)]
    table = _table("", ["Camera / zone"], headings)
    if any(row.intervals for row in rows):
        table.caption = "Below each score: its 95% bootstrap interval over the images."
    for row in rows:
        cells = []
        for key in keys:
            spec, value, ends = _COUNT_COLUMNS[key][1], row.values[key], row.intervals.get(key)
            below = f"\n{ends[0]:{spec}}..{ends[1]:{spec}}" if ends else ""
            cells.append("-" if value is None else Text.assemble(f"{value:{spec}}", (below, "dim")))
        name = " / ".join(filter(None, (row.camera, row.zone))) or "Total"
        table.add_row(Text(printable(name)), f"{row.images:,}", f"{row.people:.1f}", *cells)
    return table


def score_table(scores: Scores, name: str = "", intervals: bool = False) -> Table:
    """Return a detector's scores, with each subset's ranges beside its key.

    Args:
        scores: The scores.
        name: The detector's, for the title.
        intervals: Add each MR^-2's bootstrap interval.
    """
    ends = scores.intervals if intervals else {}
    title = f"{name}{': ' * bool(name)}{scores.protocol} protocol, {scores.images:,} images"
    numbers = ["People", "%", *["95% interval"] * bool(ends)]
    table = _table(title, ["Key", "Score", "Height", "Visibility"], numbers)
    for key, value in scores.values.items():
        shown = ["undefined" if value is None else f"{value:.4f}"]
        shown += ["{:.1f}..{:.1f}".format(*ends[key])] if key in ends else []
        if curve := scores.curves.get(key):
            ranges = describe(curve.subset.height), describe(curve.subset.visibility)
            table.add_row(Text(key), "MR^-2", *ranges, f"{curve.people:,}", *shown)
        else:
            table.add_row(key, OTHER_SCORES[key], "", "", "", *shown)
    return table


def difference_table(detectors: Mapping[str, Scores]) -> Table:
    """Return each later detector's MR^-2 less the first one's, with its paired interval."""
    (first, baseline), *others = detectors.items()
    title = f"MR^-2 less that of {first}; negative is better"
    table = _table(title, ["Detector", "Key"], ["Difference", "Paired 95% interval"])
    for name, scores in others:
        for key, (change, low, high) in scores.difference(baseline).items():
            cells = f"{change:+.2f}", f"{low:+.2f}..{high:+.2f}"
            table.add_row(Text(printable(name)), Text(key), *cells)
    return table


def _table(title: str, texts: Sequence[str], numbers: Sequence[str]) -> Table:
    table = Table(
        title=Text(printable(title)) if title else None,
        title_justify="left",
        caption_justify="left",
        box=box.SIMPLE_HEAD,
        show_edge=False,
        padding=(0, 1, 0, 0),
        pad_edge=False,
    )
    for heading in texts:
        table.add_column(heading, overflow="fold")
    for heading in numbers:
        table.add_column(heading, justify="right", no_wrap=True)
    return table
