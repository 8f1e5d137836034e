"""What every reader of labels returns, and the geometry of the shapes that tools draw."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np
from msgspec import Struct

from mmdgcl.errors import InputError
from mmdgcl.io.boxes import Box, ImageId
from mmdgcl.io.class_names import is_mask

XY = tuple[float, float]
_CLOSED = ("rectangle", "circle", "polygon")


class Mark(Struct, gc=False):
    """One labelled object or region.

    Attributes:
        name: Its class; empty where the format has none.
        box: Its bounding box as x, y, width and height, if it has one.
        head: Its head's position, if the file states it.
        outline: The (corners, 2) polygon of a region to leave out, if that is not its box.
        ignore: It is a region that is neither a person nor background.
        difficult: It is a person, whom a detector is not asked to find.
        problem: Why it is not one head. That is a fault if its class is counted.
        height: The height that MR^-2's subsets test, if not the box's.
        visibility: The visible share of its box.
        category: Its index in the file's `classes`, where names may repeat.
    """

    name: str = ""
    box: Box | None = None
    head: XY | None = None
    outline: np.ndarray | None = None
    ignore: bool = False
    difficult: bool = False
    problem: str = ""
    height: float | None = None
    visibility: float = 1.0
    category: int | None = None


@dataclass(eq=False, slots=True)
class ImageLabels:
    """One image's labels, as their file states them.

    Attributes:
        image: Its name or path; None if the file is named after it.
        size_hw: The size of the picture that was labelled.
        units: `assumed` where scripts write the format, so that pixels are only the convention.
        id: What detections call the image, if the format numbers its images.
        stated_name: The image's name within a file that is named after it; it may be stale.
        classes: All the classes that the file declares, and their `category_ids` in COCO results.
        raw_boxes: The boxes are four numbers that are xywh only by convention.
        resized: The user stated `size_hw`, so its aspect ratio may be another than the image's.
        uncorrected: These are the counter's own predictions.
        note: What was assumed in reading the file.
        format: The format's name in the table of formats.
    """

    file: Path
    image: str | None = None
    size_hw: tuple[int, int] | None = None
    marks: list[Mark] = field(default_factory=list)
    units: Literal["pixels", "fractions", "assumed"] = "pixels"
    id: ImageId | None = None
    stated_name: str = ""
    classes: Sequence[str] = ()
    category_ids: Sequence[int] = ()
    raw_boxes: bool = False
    resized: bool = False
    uncorrected: bool = False
    note: str = ""
    format: str = ""

    def scale_to(self, image: object, size_hw: tuple[int, int]) -> XY:
        """Return the factors of x and y that bring the labels to a picture of this size.

        Raises:
            InputError: They were made on a picture of another aspect ratio.
        """
        height, width = size_hw
        if self.units == "fractions":
            return width, height
        was_height, was_width = self.size_hw or size_hw
        x, y = width / was_width, height / was_height
        if abs(x / y - 1) > 0.01 + 1 / min(was_height, was_width) and not self.resized:
            raise InputError(
                f"{image}: labelled at {was_width}x{was_height} but is {width}x{height}; use the "
                f"image that {self.file} was made on."
            )
        return x, y


def stated_size(height: float | None, width: float | None) -> tuple[int, int] | None:
    """Return a file's image size; None if it is missing or 0x0, as LabelImg may leave it."""
    known = 1 <= (height or 0) <= 1e7 and 1 <= (width or 0) <= 1e7
    return (round(height or 0), round(width or 0)) if known else None


def bounding_box(points: Iterable[Sequence[float]]) -> Box:
    """Return x, y, width and height of the smallest upright box around the points."""
    xs, ys = zip(*points, strict=True)
    return min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys)


def corners(box: Sequence[float]) -> list[XY]:
    """Return the four corners of x, y, width and height."""
    x, y, width, height = box
    return [(x, y), (x + width, y), (x + width, y + height), (x, y + height)]


def turned(points: Sequence[XY], degrees: float, pivot: XY | None = None) -> list[XY]:
    """Return the points turned clockwise about `pivot`, by default their mean."""
    if not degrees:
        return list(points)
    centre = np.mean(points, axis=0) if pivot is None else np.array(pivot)
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return [(x, y) for x, y in ((points - centre) @ [[cos, sin], [-sin, cos]] + centre).tolist()]


def ellipse(centre: Sequence[float], radius_x: float, radius_y: float) -> list[XY]:
    """Return an upright ellipse as a polygon."""
    angles = np.linspace(0, 2 * np.pi, 96, endpoint=False)
    xy = np.stack([radius_x * np.cos(angles), radius_y * np.sin(angles)], 1) + centre
    return [(x, y) for x, y in xy.tolist()]


def outline(kind: str, points: Sequence[XY]) -> np.ndarray | None:
    """Return the (corners, 2) polygon of a rectangle, circle or polygon; None if it has no area."""
    if kind not in _CLOSED or len(points) < 2 or not (np.abs(points) < 1e9).all():
        return None
    xy = np.array(_polygon(kind, points), np.float64)
    return xy if len(xy) >= 3 and np.linalg.matrix_rank(xy - xy[0]) == 2 else None


def _polygon(kind: str, points: Sequence[XY]) -> Sequence[XY]:
    if kind == "circle":
        radius = float(np.hypot(*np.subtract(points[-1], points[0])))
        return ellipse(points[0], radius, radius)
    return corners(bounding_box(points)) if kind == "rectangle" else points


def shape_marks(name: str, kind: str, points: Sequence[XY]) -> list[Mark]:
    """Return the marks of a drawn shape: a head for each point, and a box for a closed shape.

    Args:
        name: The shape's class.
        kind: `point`, `rectangle` (by its corners), `circle` (its centre and a point on it),
            `polygon`, or the tool's word for anything else.
        points: Its points, in pixels.
    """
    if not points:
        return [Mark(name, problem=f"a {kind} has no position")]
    if kind == "point":
        return [Mark(name, head=xy) for xy in points]
    if is_mask(name) and (polygon := outline(kind, points)) is not None:
        return [Mark(name, bounding_box(polygon.tolist()), outline=polygon, ignore=True)]
    if is_mask(name):
        return [Mark(problem=f"the {kind} {name!r} is no polygon, rectangle or circle")]
    if kind not in _CLOSED:
        return [Mark(name, problem=f"a {kind} may be one head or many")]
    return [Mark(name, bounding_box(_polygon(kind, points)))]


def join_groups(grouped: Iterable[tuple[Hashable, Mark]]) -> list[Mark]:
    """Join the marks that share a class and a group, as the parts of a half-hidden object do.

    Args:
        grouped: Each mark after its group, which is None for most.
    """
    groups: dict[Hashable, list[Mark]] = {}
    for position, (group, mark) in enumerate(grouped):
        alone = group is None or mark.ignore or mark.problem
        groups.setdefault(position if alone else (group, mark.name), []).append(mark)
    marks = []
    for parts in groups.values():
        boxes, heads = [p.box for p in parts if p.box], [p.head for p in parts if p.head]
        if len(parts) == 1 or not boxes:
            marks += parts  # Each point is a head, whatever its group.
            continue
        box = bounding_box(xy for part in boxes for xy in corners(part))
        reach = 1.5 * sum(max(part[2:]) for part in boxes)
        if len(heads) > 1 or max(box[2:]) > reach:
            problem = "shapes that lie apart share a group id, so they may be one object or many"
            marks.append(Mark(parts[0].name, problem=problem))
        else:
            difficult = any(part.difficult for part in parts)
            marks.append(Mark(parts[0].name, box, next(iter(heads), None), difficult=difficult))
    return marks


def mean_point(points: Sequence[XY]) -> XY | None:
    """Return the mean of the points; None if there are none."""
    if not points:
        return None
    return sum(x for x, _ in points) / len(points), sum(y for _, y in points) / len(points)


def visible_part(box: Sequence[float], visible: Sequence[float]) -> float:
    """Return the area of a visible box over that of the full one; 0 if that has none."""
    area = box[2] * box[3]
    return visible[2] * visible[3] / area if area > 0 else 0.0
