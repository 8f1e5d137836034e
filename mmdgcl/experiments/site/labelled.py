"""A site's labelled frames, from head points, true counts or bounding boxes."""

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from mmengine.logging import print_log

from mmdgcl.datasets.pedestrians import PedestrianDataset
from mmdgcl.errors import InputError
from mmdgcl.io.boxes import Truth
from mmdgcl.io.boxes.labels import read_box_folder
from mmdgcl.io.folders import Skipped, list_files, natural_order
from mmdgcl.io.labels.matching import camera_of, split_of
from mmdgcl.io.media.images import IMAGE_SUFFIXES, image_size
from mmdgcl.io.points.counts import MAX_COUNT, TrueCounts, read_true_counts
from mmdgcl.io.points.folder import scan_point_folder
from mmdgcl.io.records import printable
from mmdgcl.io.zones import View, Zones

PathArgument = str | os.PathLike[str]
WHOLE_VIEW = ""


@dataclass(eq=False)
class Frame:
    """One labelled image.

    Attributes:
        path: Its file.
        camera: Its camera's name.
        split: "val" or "test" if it is only to be scored; else None.
        view: Its zones and excluded areas, in its own pixels. Unlabelled regions are excluded too.
        info: What a training pipeline starts from, with `points` or `instances` if it has any.
        counts: Its true counts by zone, with `WHOLE_VIEW` for all of it, if that is its label.
    """

    path: Path
    camera: str
    split: str | None
    view: View
    info: dict[str, Any]
    counts: dict[str, float] = field(default_factory=dict)


@dataclass
class Site:
    """The frames under a folder, each camera's in the order of time.

    Attributes:
        folder: Where they are.
        frames: Those with labels.
        skipped: The inputs that were left out, and why.
    """

    folder: Path
    frames: list[Frame] = field(default_factory=list)
    skipped: Skipped = field(default_factory=Skipped)

    @property
    def training(self) -> list[Frame]:
        """The frames that may be learnt from."""
        return [frame for frame in self.frames if frame.split is None]

    def add(self, path: Path, split: str | None, camera: str | None = None, **info: Any) -> Frame:
        """Add a frame and return it. Its camera is by default its subfolder."""
        camera = camera or camera_of(path.relative_to(self.folder)) or self.folder.resolve().name
        view = View(path, image_size(path), excluded=list(info.get("masks", ())))
        info = {"img_path": str(path), **info}
        self.frames.append(Frame(path, camera, None if split == "train" else split, view, info))
        return self.frames[-1]

    def finished(self, zones: PathArgument | None) -> "Site":
        """Give each frame its camera's zones, and return the site.

        Raises:
            InputError: There is too little to learn from, or a camera has no zones.
        """
        cameras = [frame.camera for frame in self.training]
        if len(set(cameras)) == len(cameras):
            raise InputError(
                f"{self.folder}: no camera has two corrected frames outside val and test, one to "
                "train on and another to score; correct more, about 14 of each camera."
            )
        views = Zones(zones) if zones else None
        alone = len({frame.camera for frame in self.frames}) == 1
        for frame in self.frames:
            if views:
                named = frame.camera != self.folder.resolve().name
                view = views.find(frame.camera, frame.path.parent.name, alone=alone, named=named)
                view = view.scaled(frame.view.size_hw)
                frame.view.zones = view.zones
                frame.info["masks"] = frame.view.excluded = [*frame.view.excluded, *view.excluded]
            if unknown := frame.counts.keys() - {WHOLE_VIEW, *frame.view.zones}:
                raise InputError(
                    f"{frame.path} has a true count for the zone {min(unknown)!r}; give --zones a "
                    "file that has it."
                )
        return self


def read_points(folder: Path, zones: PathArgument | None, **label_options: Any) -> Site:
    """Return the frames with head points; `label_options` go to `scan_point_folder`."""
    scan = scan_point_folder(folder, **label_options)
    scan.require_sound(folder)
    if scan.notes:
        more = f" `mmdgcl check {folder}` lists all {len(scan.notes)} notes."
        print_log(printable(scan.notes[0] + more), "current", logging.WARNING)
    site = Site(folder, skipped=scan.skipped)
    for path, points in scan.points.items():
        site.add(path, scan.splits.get(path), points=points, masks=scan.masks.get(path, []))
    return site.finished(zones)


def read_counts(
    folder: Path,
    zones: PathArgument | None,
    counts: TrueCounts | PathArgument | Mapping[Any, float],
) -> Site:
    """Return the frames with true counts, from a table or by their paths below `folder`."""
    if isinstance(counts, Mapping):
        named = {folder / name: count for name, count in counts.items()}
        for path, count in named.items():
            if not (path.is_file() and path.is_relative_to(folder) and 0 <= count <= MAX_COUNT):
                raise InputError(f"{path}: needs to be an image in {folder}, with a count from 0.")
        counts = TrueCounts(folder, named)
    elif not isinstance(counts, TrueCounts):
        counts = read_true_counts(Path(counts).expanduser(), folder)
    site = Site(folder)
    for path in counts.unlabelled:
        site.skipped.add(path, "without a true count")
    for path in sorted({*counts.counts, *counts.zones}, key=natural_order):
        split, no_points = split_of(path.relative_to(folder)), np.zeros((0, 2), np.float32)
        frame = site.add(path, split, counts.cameras.get(path), points=no_points)
        if path in counts.counts:
            frame.counts[WHOLE_VIEW] = counts.counts[path]
        frame.counts |= counts.zones.get(path, {})
    return site.finished(zones)


class _ReadBoxes(PedestrianDataset):
    EXPECTED = "each image that the labels list"

    def __init__(self, truth: Truth, **kwargs: Any) -> None:
        self.truth = truth
        super().__init__(**kwargs)

    def read_labels(self) -> Truth:
        return self.truth


def read_boxes(
    folder: Path, zones: PathArgument | None, classes: Sequence[str], **label_options: Any
) -> tuple[Site, tuple[str, ...]]:
    """Return the frames with boxes of a detector's `classes`, and the classes that they label."""
    truth, splits = read_box_folder(folder, **label_options)
    prefix, metainfo = {"img": str(folder)}, {"classes": tuple(classes)}
    boxes = _ReadBoxes(truth, ann_file=str(folder), data_prefix=prefix, metainfo=metainfo)
    site = Site(folder)
    for index in sorted(range(len(boxes)), key=lambda i: natural_order(truth.names[i])):
        site.add(folder / truth.names[index], splits[index], **boxes.get_data_info(index))
    used = {frame.path for frame in site.frames}
    for path in list_files(folder, IMAGE_SUFFIXES, lambda _: None):
        if path not in used:
            site.skipped.add(path, "without corrected boxes")
    return site.finished(zones), boxes.labelled_classes
