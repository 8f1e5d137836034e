"""Public crowd data sets, read as they are downloaded."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from mmdgcl.datasets.counting import CountingDataset, Scene
from mmdgcl.errors import InputError, MissingDataError
from mmdgcl.io.labels.formats import read_label_file
from mmdgcl.io.labels.jhu import read_image_labels, read_jhu_points
from mmdgcl.io.matlab import read_mat_points
from mmdgcl.io.media.images import IMAGE_SUFFIXES
from mmdgcl.io.typed_json import read_text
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
        and path.stem.lower().removeprefix(prefix).replace("-", "").isdecimal()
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
    """The ShanghaiTech crowd counting data set (Zhang et al., CVPR 2016).

    Args:
        part: `A` or `B`.
        split: `train` or `test`.

    Raises:
        InputError: The split is unknown, or the data set is not on disk.
    """

    def __init__(self, part: str, split: str, **kwargs: Any) -> None:
        self.part, self.split = part.upper(), _checked_split(split)
        super().__init__(**kwargs)

    def load_scenes(self) -> list[Scene]:
        """Return the split's scenes."""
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
    """The UCF-QNRF crowd counting data set (Idrees et al., ECCV 2018).

    Args:
        split: `train` or `test`.

    Raises:
        InputError: The split is unknown, or the data set is not on disk.
    """

    def __init__(self, split: str, **kwargs: Any) -> None:
        self.split = _checked_split(split).capitalize()
        super().__init__(**kwargs)

    def load_scenes(self) -> list[Scene]:
        """Return the split's scenes."""
        root = Path(self.data_root)
        folder = _child(_child(root.parent, root.name, f"{root.name}_ECCV18"), self.split)
        layout = f"UCF-QNRF as downloaded: {self.split}/img_0001.jpg and img_0001_ann.mat"
        return _scenes(folder, "img_", folder, lambda stem: f"{stem}_ann.mat", layout)


@DATASETS.register_module()
class JHUCrowdDataset(_PublishedCrowds):
    """The JHU-Crowd++ counting data set (Sindagi et al., 2020).

    Args:
        split: `train`, `val` or `test`, or `all` for the three pooled, as MPCount's domains are.
        domain: Keep the images of one weather (`fog`, `rain`, `snow`) or scene (`stadium`, ...).
            It also replaces `{domain}` in the names of `holdout`'s lists.

    Raises:
        InputError: The split or domain is unknown, or the data set is not on disk.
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
        """Return the split's scenes."""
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


def nwpu_images(root: Path, split: str) -> list[Path]:
    """Return the images that NWPU-Crowd's list of a split names, in its order.

    Raises:
        MissingDataError: The list is not there.
        InputError: An image is missing.
    """
    listing = _child(root, f"{split}.txt")
    if not listing.is_file():
        raise MissingDataError(
            f"{listing.absolute()}: not found. Expected NWPU-Crowd as downloaded: {split}.txt, "
            "mats/0001.mat, and images/0001.jpg or images_part1/0001.jpg."
        )
    images = {path.stem: path for path in root.glob("images*/**/[!.]*.jpg")}
    numbers = re.findall(r"(?m)^\s*([0-9]+)", read_text(listing))
    if lost := [number for number in numbers if number not in images]:
        raise InputError(f"{listing} lists image {lost[0]}, which is missing; unpack all parts.")
    return [images[number] for number in numbers]


@DATASETS.register_module()
class NWPUCrowdDataset(_PublishedCrowds):
    """The NWPU-Crowd counting data set (Wang et al., 2020).

    Args:
        split: `train` or `val`. The test labels are not public.

    Raises:
        InputError: The split is unknown, or the data set is not on disk.
    """

    def __init__(self, split: str, **kwargs: Any) -> None:
        if split == "test":
            raise InputError(
                "NWPU-Crowd's test labels are not public. Score on split='val', or write the file "
                "for its benchmark with tools/nwpu_submission.py."
            )
        self.split = _checked_split(split, ("train", "val"))
        super().__init__(**kwargs)

    def load_scenes(self) -> list[Scene]:
        """Return the split's scenes."""
        root = Path(self.data_root)
        mats = _child(root, "mats")
        paths = nwpu_images(root, self.split)
        return [Scene(path, read_mat_points(mats / f"{path.stem}.mat")) for path in paths]


@DATASETS.register_module()
class UCFCC50Dataset(_PublishedCrowds):
    """UCF_CC_50 (Idrees et al., CVPR 2013), for five-fold cross-validation.

    Args:
        fold: 1 to 5. No folds are published; fold k holds the images 10k - 9 to 10k.
        split: `test` for that fold, or `train` for the other four, which `holdout` may cut again.

    Raises:
        InputError: The fold or split is unknown, or the data set is not on disk.
    """

    def __init__(self, fold: int, split: str, **kwargs: Any) -> None:
        if fold not in range(1, 6):
            raise InputError(f"fold={fold!r} is unknown; use 1 to 5.")
        self.fold, self.split = fold, _checked_split(split)
        super().__init__(**kwargs)

    def load_scenes(self) -> list[Scene]:
        """Return the split's scenes."""
        root, layout = Path(self.data_root), "UCF_CC_50 as downloaded: 1.jpg and 1_ann.mat"

        def wanted(image: Path) -> bool:
            return ((int(image.stem) + 9) // 10 == self.fold) == (self.split == "test")

        return _scenes(root, "", root, lambda stem: f"{stem}_ann.mat", layout, wanted=wanted)


@DATASETS.register_module()
class MallDataset(CountingDataset):
    """The Mall crowd counting data set (Chen et al., BMVC 2012).

    Args:
        split: `train` for the first 800 frames, or `test` for the rest.

    Raises:
        InputError: The split is unknown, or the data set is not on disk.
    """

    HOLDOUT_BY = "last"  # Neighbouring frames are nearly one picture.
    TRAINING_FRAMES = 800

    def __init__(self, split: str, **kwargs: Any) -> None:
        self.split = _checked_split(split)
        super().__init__(**kwargs)

    def load_scenes(self) -> list[Scene]:
        """Return the split's scenes."""
        root = Path(self.data_root)
        if not (labels := _child(root, "mall_gt.mat")).is_file():
            raise MissingDataError(
                f"{labels.absolute()}: not found. Expected Mall as downloaded: mall_gt.mat and "
                "frames/seq_000001.jpg."
            )
        frames, cut, scenes = read_label_file(labels), self.TRAINING_FRAMES, []
        for frame in frames[:cut] if self.split == "train" else frames[cut:]:
            if not (path := root / "frames" / (frame.image or "")).is_file():
                raise InputError(f"{labels} labels {path}, which is missing; restore it.")
            heads = np.array([mark.head for mark in frame.marks], np.float32)
            scenes.append(Scene(path, heads.reshape(-1, 2)))
        return scenes


@DATASETS.register_module()
class BeijingBRTDataset(_PublishedCrowds):
    """The Beijing-BRT crowd counting data set (Ding et al., ICASSP 2018).

    Args:
        split: `train` or `test`.

    Raises:
        InputError: The split is unknown, or the data set is not on disk.
    """

    def __init__(self, split: str, **kwargs: Any) -> None:
        self.split = _checked_split(split)
        super().__init__(**kwargs)

    def load_scenes(self) -> list[Scene]:
        """Return the split's scenes."""
        folder = _child(Path(self.data_root), self.split)
        return _scenes(
            _child(folder, "frame"),
            "",
            _child(folder, "ground_truth"),
            lambda stem: f"{stem}.mat",
            f"Beijing-BRT as downloaded: {self.split}/frame/*.jpg and ground_truth/*.mat",
        )
