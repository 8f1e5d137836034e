"""One's own photos and point labels."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmengine.logging import print_log

from mmdgcl.datasets.counting import CountingDataset, Scene
from mmdgcl.errors import InputError
from mmdgcl.io.points.folder import scan_point_folder
from mmdgcl.registry import DATASETS


@DATASETS.register_module()
class PointsDataset(CountingDataset):
    """The photos under `data_root`, with head points or head boxes in any format of labels.

    With `holdout`, a subfolder named test is kept out of training and validation, and one named
    val takes the place of the random split.

    Args:
        labels: A file, folder or glob, relative to `data_root`; by default all label files.
        classes: The class names to count. Needed only if the labels hold several.
        labels_are: What the labels mean, where their files do not say, such as `percent`.
        unlabelled_is_empty: Take an image without labels for an empty scene.
        prefer_test: Take the subfolder named test, if there is one, in place of `holdout`'s part.
        only: Take just these images, given relative to `data_root`.

    Raises:
        InputError: The folder or its labels have a fault; `mmdgcl check` lists them all.
    """

    def __init__(
        self,
        labels: str | None = None,
        classes: Sequence[str] | None = None,
        prefer_test: bool = False,
        only: Sequence[str] | None = None,
        labels_are: str | Sequence[str] | None = None,
        unlabelled_is_empty: bool = False,
        **kwargs: Any,
    ) -> None:
        self.labels, self.classes, self.prefer_test = labels, classes, prefer_test
        self.only, self.labels_are, self.unlabelled_is_empty = only, labels_are, unlabelled_is_empty
        super().__init__(**kwargs)

    def load_data_list(self) -> list[dict[str, Any]]:
        """Return `img_path`, `points` and `masks` for each scene of this part."""
        scenes = super().load_data_list()
        return [scene | {"masks": self._masks.get(Path(scene["img_path"]), [])} for scene in scenes]

    def load_scenes(self) -> list[Scene]:
        """Return the labelled photos.

        Raises:
            InputError: The folder has a fault.
        """
        if not self.data_root:
            raise InputError("PointsDataset has no folder; set its `data_root` to your photos'.")
        folder = Path(self.data_root).expanduser()
        scan = scan_point_folder(
            folder, self.labels, self.classes, self.labels_are, self.unlabelled_is_empty
        )
        scan.require_sound(self.data_root)
        if scan.notes:
            check = f"`mmdgcl check {self.data_root}`"
            print_log(f"{scan.notes[0]} {check} lists all notes.", "current", logging.WARNING)
        if scan.skipped:
            print_log(scan.skipped.summary(), "current")
        self._masks = scan.masks

        chosen = None if self.only is None else {folder / name for name in self.only}
        if chosen and (unknown := chosen - scan.points.keys()):
            raise InputError(f"{min(unknown)}: `only` names it, but it is no labelled image.")
        parts: dict[str, list[Scene]] = {"train": [], "val": [], "test": []}
        for image, points in scan.points.items():
            if chosen is None or image in chosen:
                parts[scan.splits.get(image, "train")].append(Scene(image, points))
        if self.prefer_test and parts["test"]:
            self.holdout = None
            return parts["test"]
        if not self.holdout:
            return parts["train"] + parts["val"] + parts["test"]
        if not parts["train"]:
            raise InputError(f"{folder}: all photos are in val or test folders; add some to train.")
        if parts["val"] and not self.holdout.get("val_list") and self.holdout["part"] in parts:
            # The folders have made the split, so the base class must not make another.
            part, self.holdout = self.holdout["part"], None
            return parts[part]
        return parts["train"] + parts["val"]
