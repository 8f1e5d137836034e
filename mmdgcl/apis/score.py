"""Measuring a counter's error on a folder of labelled images, with no config."""

import logging
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from tqdm import tqdm

from mmdgcl.errors import InputError
from mmdgcl.evaluation.reports import CountScores
from mmdgcl.functional.metrics.count_errors import (
    ImageErrors,
    grid_errors,
    match_radii,
    point_matches,
)
from mmdgcl.functional.polygons import outside, polygon_mask
from mmdgcl.io.folders import Skipped, natural_order
from mmdgcl.io.labels.matching import camera_of, name_key
from mmdgcl.io.media.sources import Source
from mmdgcl.io.points.counts import find_true_counts
from mmdgcl.io.points.folder import scan_point_folder
from mmdgcl.io.records import printable
from mmdgcl.io.zones import Zones

if TYPE_CHECKING:
    from mmdgcl.inference.count import CountResult

logger = logging.getLogger(__name__)

# Recorders name a frame after its camera and its date: gate_20240131-0915.jpg.
_CAMERA_AND_DATE = re.compile(r"(.+?)[-_ ](19|20)\d\d[-_.]?[01]\d[-_.]?[0-3]\d.*")


@dataclass(frozen=True)
class CounterReport:
    """A counter's scores on a labelled folder.

    Attributes:
        rows: For each camera, its whole view and then its zones.
        total: The whole views of all cameras together.
        skipped: The images that were not scored, by reason.
        errors: What was wrong with each image that could not be read.
    """

    rows: list[CountScores]
    total: CountScores
    skipped: Skipped
    errors: list[InputError]


@dataclass
class _Labels:
    """One image's ground truth: points, or else counts by zone, with None for the whole view."""

    camera: str | None = None  # if its folder does not say
    heads: np.ndarray | None = None
    masks: Sequence[np.ndarray] = ()
    counts: dict[str | None, float] = field(default_factory=dict)


def score_counter(
    folder: str | os.PathLike[str],
    weights: str | os.PathLike[str] | None = None,
    zones: str | os.PathLike[str] | None = None,
    *,
    labels: str | None = None,
    classes: Sequence[str] | None = None,
    labels_are: str | None = None,
    unlabelled_is_empty: bool = False,
    radius: float | None = None,
    precision: str = "auto",
    device: str | None = None,
    size_range: tuple[int, int] | Literal["full"] | None = None,
) -> CounterReport:
    """Count the labelled images under a folder, and score the counts by camera and zone.

    Args:
        folder: Images with point labels, head boxes or a table of true counts; or that table.
        weights: A counter's checkpoint; by default the bundled counter.
        zones: A zones file or folder, as for `CountInferencer`.
        labels: A file, folder or glob, relative to `folder`; by default all label files.
        classes: The class names to count. Needed only if the labels hold several.
        labels_are: What the labels mean, where their files do not say, such as `percent`.
        unlabelled_is_empty: Take an image without labels for an empty scene.
        radius: How many pixels from a head a point still matches it; by default this follows the
            spacing of the heads.
        precision: As for `CountInferencer`.
        device: As for `CountInferencer`.
        size_range: As for `CountInferencer`.

    Returns:
        The scores, each with its bootstrap interval.

    Raises:
        InputError: The labels, zones or weights have a fault, or no image could be scored.

    Example:
        >>> score_counter("site").total.values["mae"]
    """
    folder = Path(folder).expanduser()
    if folder.is_file() and labels is None:
        folder, labels = folder.parent, folder.name
    if radius is not None and not 0 < radius < np.inf:
        raise InputError(f"The radius is {radius}; give a positive number of pixels.")
    truth, skipped = _read_labels(folder, labels, classes, labels_are, unlabelled_is_empty)
    _name_cameras(truth)
    views = None if zones is None else Zones(zones)

    from mmdgcl.inference.count import CountInferencer  # A fault shows before torch has loaded.

    counter = CountInferencer(weights, precision, device, size_range, views)
    sources = [
        Source(str(path), path.relative_to(folder), camera=truth[path].camera) for path in truth
    ]
    groups: dict[str, dict[str | None, list[ImageErrors]]] = defaultdict(lambda: {None: []})
    errors = []
    with closing(counter.results(sources)) as items:
        bar = tqdm(items, total=len(truth), unit="image", delay=2, leave=False, disable=None)
        for item, (path, true) in zip(bar, truth.items(), strict=True):
            if isinstance(item, tuple):
                camera = true.camera or camera_of(path.relative_to(folder)) or folder.resolve().name
                for zone, row in _compare(item[1], true, radius):
                    groups[camera].setdefault(zone, []).append(row)
            elif item.reason == "unreadable":
                errors.append(item.error)
                skipped.add(path, item.reason)
            else:
                raise item.error  # Zones that do not fit would drop a whole camera from the total.
    if not groups:
        raise errors[0]
    rows = [
        CountScores.of(camera, zone, images)
        for camera in sorted(groups, key=natural_order)
        for zone, images in groups[camera].items()
        if images
    ]
    whole = [row for by_zone in groups.values() for row in by_zone[None]]
    # A table may count zones alone, and their sum is then all that is known.
    whole = whole or [r for by_zone in groups.values() for zone in by_zone.values() for r in zone]
    return CounterReport(rows, CountScores.of(None, None, whole), skipped, errors)


def _read_labels(
    folder: Path,
    labels: str | None,
    classes: Sequence[str] | None,
    labels_are: str | None,
    unlabelled_is_empty: bool,
) -> tuple[dict[Path, _Labels], Skipped]:
    table = find_true_counts(folder, labels)
    if table is None:
        scan = scan_point_folder(folder, labels, classes, labels_are, unlabelled_is_empty)
        scan.require_sound(folder)
        if scan.notes:
            more = f" `mmdgcl check {folder}` lists all {len(scan.notes)} notes."
            logger.warning(printable(scan.notes[0] + more * (len(scan.notes) > 1)))
        return {
            p: _Labels(None, xy, scan.masks.get(p, ())) for p, xy in scan.points.items()
        }, scan.skipped
    truth, skipped = {}, Skipped()
    for path in table.counts | table.zones:
        counts: dict[str | None, float] = {None: table.counts[path]} if path in table.counts else {}
        counts.update(table.zones.get(path, {}).items())
        truth[path] = _Labels(table.cameras.get(path), counts=counts)
    for path in table.unlabelled:
        if unlabelled_is_empty:
            truth[path] = _Labels(counts={None: 0})
        else:
            skipped.add(path, f"without a count in {table.table.name}")
    return truth, skipped


def _name_cameras(truth: dict[Path, _Labels]) -> None:
    """Take the cameras from the file names, if one folder holds dated frames of several."""
    named = [_CAMERA_AND_DATE.fullmatch(path.stem) for path in truth]
    cameras = [found[1] for found in named if found]
    in_one_folder = len({path.parent for path in truth}) == 1
    if in_one_folder and len(cameras) == len(truth) and 1 < len(set(cameras)) <= len(truth) / 2:
        for labels, camera in zip(truth.values(), cameras, strict=True):
            labels.camera = labels.camera or camera


def _compare(
    result: "CountResult", true: _Labels, radius: float | None
) -> Iterator[tuple[str | None, ImageErrors]]:
    """Yield the errors on the whole view, under None, and on each zone that the labels cover."""
    counted: dict[str | None, Any] = dict([(None, result), *result.zones.items()])
    if true.heads is None:
        spelled = {name_key(name): name for name in result.zones}
        for name, count in true.counts.items():
            if name and name_key(name) not in spelled:
                raise InputError(
                    f"{result.path}: its count is for the zone {name!r}, which it does not have; "
                    "give --zones with a zone of that name."
                )
            zone = name and spelled[name_key(name)]
            yield zone, ImageErrors(counted[zone].count, count, held=_held(counted[zone], count))
        return

    size_hw = result.density.shape[0], result.density.shape[1]
    unlabelled = polygon_mask(true.masks, size_hw)
    excluded = polygon_mask(result.view.excluded if result.view else (), size_hw)
    for zone, each in counted.items():
        off = excluded.copy()
        if zone is not None and result.view:
            off |= ~polygon_mask(result.view.zones[zone].polygons, size_hw)
        # The range is of all that the counter saw, so it says nothing of a part.
        all_labelled = not (unlabelled & ~off).any()
        off |= unlabelled
        density = np.where(off, 0, result.density)
        heads, points = outside(true.heads, off), outside(result.points, off)
        yield (
            zone,
            ImageErrors(
                each.count if all_labelled else float(density.sum(dtype=np.float64)),
                len(heads),
                **grid_errors(density, heads),
                **point_matches(points, heads, match_radii(heads, size_hw, radius)),
                held=_held(each, len(heads)) if all_labelled else np.nan,
            ),
        )


def _held(counted: Any, true: float) -> float:
    return np.nan if counted.low is None else float(counted.low <= true <= counted.high)
