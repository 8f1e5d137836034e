"""Labelled and detected boxes of a whole data set, as flat arrays.

I: images. N: labelled boxes. D: detections. Boxes are x, y, width, height in pixels, in float64.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain

import numpy as np

from mmdgcl.errors import InputError
from mmdgcl.io.class_names import IGNORE_REGION, PERSON, class_key, is_ignore_region

ImageId = int | str
Box = tuple[float, float, float, float]
MAX_COORDINATE = 1e7


@dataclass(frozen=True)
class Truth:
    """The ground truth of a data set: N bounding boxes on I images.

    Attributes:
        ids: (I,) the images' ids.
        names: (I,) their paths below the folder of images.
        sizes_hw: (I, 2) their heights and widths; 0 where unknown.
        image: (N,) the index of each box's image.
        xywh: (N, 4) x, y, width and height in pixels.
        ignore: (N,) whether a box is an ignore region: neither an object nor background.
        height: (N,) the height that subsets test.
        visibility: (N,) visible area over full area; 1 where the file does not say.
        label: (N,) indices into `classes`.
        classes: The class names.
        category_ids: The ids by which COCO results name `classes`, if the format has any.
    """

    ids: Sequence[ImageId]
    names: Sequence[str]
    sizes_hw: np.ndarray
    image: np.ndarray
    xywh: np.ndarray
    ignore: np.ndarray
    height: np.ndarray
    visibility: np.ndarray
    label: np.ndarray
    classes: Sequence[str] = (PERSON,)
    category_ids: Sequence[int] = field(default=())

    def people(self, name: str = PERSON) -> "Truth":
        """Keep the boxes of one class.

        Args:
            name: The class; by default people, under any of their usual names.

        Returns:
            The ground truth with those boxes, and the regions that are to be ignored beside them.
        """
        wanted = np.array([class_key(c) == class_key(name) for c in self.classes], bool)[self.label]
        region = np.array([is_ignore_region(c) for c in self.classes], bool)[self.label]
        keep = wanted | region
        return replace(
            self,
            image=self.image[keep],
            xywh=self.xywh[keep],
            ignore=(self.ignore | ~wanted)[keep],
            height=self.height[keep],
            visibility=self.visibility[keep],
            label=np.zeros(keep.sum(), np.intp),
            classes=(name,),
            category_ids=(),
        )

    def labelled_classes(self) -> list[str]:
        """Return the classes with a box; in a file without any, those that it lists."""
        used = [self.classes[i] for i in np.unique(self.label[~self.ignore])]
        return [name for name in used if class_key(name) != IGNORE_REGION] or list(self.classes)


@dataclass(frozen=True)
class Detections:
    """A detector's D bounding boxes on the images of a `Truth`.

    Attributes:
        image: (D,) indices into the ground truth's images.
        xywh: (D, 4) x, y, width and height in pixels.
        score: (D,) the confidence scores.
    """

    image: np.ndarray
    xywh: np.ndarray
    score: np.ndarray

    def __getitem__(self, index: np.ndarray) -> "Detections":
        return Detections(self.image[index], self.xywh[index], self.score[index])


def box_array(boxes: Iterable[Sequence[float]]) -> np.ndarray:
    """Return boxes as one (N, 4) array."""
    return np.fromiter(chain.from_iterable(boxes), np.float64).reshape(-1, 4)


def owners(counts: Iterable[int]) -> np.ndarray:
    """Return the index of each item's group, for items listed group by group."""
    sizes = np.fromiter(counts, np.intp)
    return np.repeat(np.arange(len(sizes)), sizes)


def to_xyxy(xywh: np.ndarray) -> np.ndarray:
    """Convert x, y, width and height to two corners."""
    return np.concatenate([xywh[:, :2], xywh[:, :2] + xywh[:, 2:]], axis=1)


def to_xywh(xyxy: np.ndarray) -> np.ndarray:
    """Convert two corners to x, y, width and height."""
    return np.concatenate([xyxy[:, :2], xyxy[:, 2:] - xyxy[:, :2]], axis=1)


def check_boxes(xywh: np.ndarray, source: object, image_of: Callable[[int], object]) -> None:
    """Refuse boxes that are not finite, absurdly far out, or of negative size."""
    good = np.abs(xywh) <= MAX_COORDINATE
    good[:, 2:] &= xywh[:, 2:] >= 0
    if not good.all():
        row = int(np.argmin(good.all(axis=1)))
        raise InputError(
            f"{source}: image {image_of(row)!r} has the box {xywh[row].tolist()}; a box is x, y, "
            f"width, height in pixels, within {MAX_COORDINATE:,.0f} and of no negative size."
        )


def checked(truth: Truth, source: object) -> Truth:
    """Return `truth` if it has images, distinct ids and sound boxes; else raise `InputError`."""
    if not truth.ids:
        raise InputError(f"{source}: lists no images; is it the right file, and whole?")
    image_id, times = Counter(map(str, truth.ids)).most_common(1)[0]
    if times > 1:
        raise InputError(f"{source}: lists image {image_id!r} {times} times; keep one entry.")
    check_boxes(truth.xywh, source, lambda row: truth.names[truth.image[row]])
    if not (good := np.isfinite(truth.height) & np.isfinite(truth.visibility)).all():
        raise InputError(
            f"{source}: a box on image {truth.names[truth.image[good.argmin()]]!r} has a height or "
            "visibility that is not finite; fix it."
        )
    return truth
