"""Public crowd data sets, read as they are downloaded."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from mmdgcl.datasets.counting import CountingDataset, Scene
from mmdgcl.errors import InputError, MissingDataError
from mmdgcl.io.labels.jhu import read_image_labels, read_jhu_points
from mmdgcl.io.matlab import read_mat_points
from mmdgcl.io.media.images import IMAGE_SUFFIXES
from mmdgcl.registry import DATASETS


def _child(folder: Path, *names: str) -> Path:
    """The entry of `folder` that has one of the names, in any letter case; else the first name."""
    entries = {p.name.casefold(): p for p in folder.iterdir()} if folder.is_dir() else {}
    found = (entries[name.casefold()] for name in names if name.casefold() in entries)
    return next(found, folder / names[0])


def _scenes(
    images: Path,
    prefix: str,
    labels: Path,
    label_name: Callable[[str], str],
    layout: str,
    read: Callable[[Path], np.ndarray] = read_mat_points,
    wanted: Callable[[Path], bool] | None = None,
) -> list[Scene]:
    """The images whose names start with `prefix`, each with the points of its label file."""
    paths = [
        path
        for path in (images.iterdir() if images.is_dir() else [])
        if path.suffix.lower() in IMAGE_SUFFIXES
        and path.stem.lower().removeprefix(prefix).isdecimal()
    ]
    if not paths:
        raise MissingDataError(
            f"No images in {images.absolute()}. Expected {layout}. Put the data set there, or set "
            "MMDGCL_DATA to the folder that holds it."
        )
    label_files = {p.name.casefold(): p for p in labels.iterdir()} if labels.is_dir() else {}
    scenes = []
    for path in filter(wanted, paths):
        name = label_name(path.stem)
        if name.casefold() not in label_files:
            raise InputError(f"{path} has no labels: restore {labels / name}, or remove the image.")
        scenes.append(Scene(path, read(label_files[name.casefold()])))
    return scenes


def _checked_split(split: str, known: tuple[str, ...] = ("train", "test")) -> str:
    if split not in known:
        raise InputError(f"split={split!r} is unknown; use {' or '.join(map(repr, known))}.")
    return split


class _PublishedCrowds(CountingDataset):
    HOLDOUT_BY = "shuffle"


@DATASETS.register_module()
class ShanghaiTechDataset(_PublishedCrowds):
    """ShanghaiTech (Zhang et al., CVPR 2016), `part` A or B."""

    def __init__(self, part: str, split: str, **kwargs: Any) -> None:
        self.part, self.split = part.upper(), _checked_split(split)
        super().__init__(**kwargs)

    def load_scenes(self) -> list[Scene]:
        part = _child(Path(self.data_root), f"part_{self.part}", f"part_{self.part}_final")
        folder = _child(part, f"{self.split}_data")
        return _scenes(
            _child(folder, "images"),
            "img_",
            _child(folder, "ground-truth", "ground_truth"),
            lambda stem: f"GT_{stem}.mat",
            f"ShanghaiTech as downloaded: part_{self.part} or part_{self.part}_final, with "
            f"{self.split}_data/images/IMG_n.jpg and {self.split}_data/ground-truth/GT_IMG_n.mat",
        )


@DATASETS.register_module()
class UCFQNRFDataset(_PublishedCrowds):
    """UCF-QNRF (Idrees et al., ECCV 2018)."""

    def __init__(self, split: str, **kwargs: Any) -> None:
        self.split = _checked_split(split).capitalize()
        super().__init__(**kwargs)

    def load_scenes(self) -> list[Scene]:
        root = Path(self.data_root)
        folder = _child(_child(root.parent, root.name, f"{root.name}_ECCV18"), self.split)
        layout = f"UCF-QNRF as downloaded: {self.split}/img_0001.jpg and img_0001_ann.mat"
        return _scenes(folder, "img_", folder, lambda stem: f"{stem}_ann.mat", layout)


@DATASETS.register_module()
class JHUCrowdDataset(_PublishedCrowds):
    """JHU-Crowd++ (Sindagi et al., 2020).

    Args:
        split: `train`, `val` or `test`, or `all` for the three pooled, as MPCount's domains are.
        domain: Keep the images of one weather (`fog`, `rain`, `snow`) or scene (`stadium`, ...).
            It also replaces `{domain}` in the names of `holdout`'s lists.
    """

    SPLITS = ("train", "val", "test")

    def __init__(
        self,
        split: str = "all",
        domain: str | None = None,
        holdout: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        self.split = _checked_split(split, (*self.SPLITS, "all"))
        self.domain = domain and domain.casefold()
        holdout = {
            key: value.replace("{domain}", self.domain or "") if isinstance(value, str) else value
            for key, value in (holdout or {}).items()
        }
        super().__init__(holdout, **kwargs)

    def load_scenes(self) -> list[Scene]:
        root = Path(self.data_root)
        root = _child(root.parent, root.name, "jhu_crowd_v2.0", "JHU-Crowd++")
        splits = self.SPLITS if self.split == "all" else [self.split]
        folders = [_child(root, split) for split in splits]
        absent = [folder for folder in folders if not folder.is_dir()]
        if 0 < len(absent) < len(folders):
            raise InputError(
                f"{absent[0]} is missing, and the three splits are pooled; restore it."
            )
        scenes = [scene for folder in folders for scene in self._split_scenes(folder)]
        if not scenes:
            raise InputError(
                f"No image in {root} is labelled {self.domain!r}. Choose fog, rain, snow, or a "
                "scene in image_labels.txt, such as stadium or street."
            )
        return scenes

    def _split_scenes(self, folder: Path) -> list[Scene]:
        table = _child(folder, "image_labels.txt")
        labels = read_image_labels(table) if self.domain and folder.is_dir() else {}

        def in_domain(image: Path) -> bool:
            if int(image.stem) not in labels:
                raise InputError(f"{table} has no row for {image.name}; restore the file.")
            return labels.pop(int(image.stem)).is_of(self.domain or "")

        scenes = _scenes(
            _child(folder, "images"),
            "",
            _child(folder, "gt"),
            lambda stem: f"{stem}.txt",
            f"JHU-Crowd++ as downloaded: {folder.name}/images/0001.jpg, gt/0001.txt and "
            "image_labels.txt",
            read_jhu_points,
            in_domain if self.domain else None,
        )
        # A lost image would change the seeded split.
        if lost := [number for number, row in labels.items() if row.is_of(self.domain or "")]:
            raise InputError(f"{table} lists image {lost[0]:04}, which is missing; restore it.")
        return scenes
