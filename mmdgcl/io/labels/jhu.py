"""JHU-Crowd++'s two kinds of label file."""

import csv
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mmdgcl.errors import InputError
from mmdgcl.io.labels.formats import read_label_file
from mmdgcl.io.typed_json import read_text

WEATHERS = ("clear", "fog", "rain", "snow")


class ImageLabel(NamedTuple):
    """An image's scene and weather."""

    scene: str  # free text, in lower case
    weather: str

    def is_of(self, domain: str) -> bool:
        """Tell whether the image has this scene or weather."""
        # One scene is called "Rain"; a weather's name always means the weather.
        return domain == (self.weather if domain in WEATHERS else self.scene)


def read_image_labels(path: Path) -> dict[int, ImageLabel]:
    """Read `image_labels.txt` by image number: number, count, scene, weather and distractor."""
    labels: dict[int, ImageLabel] = {}
    for line, text in enumerate(read_text(path).replace("\0", "").splitlines(), 1):
        row = csv.reader(
            [text[:1000]], delimiter=max(",;\t", key=text.count), skipinitialspace=True
        )
        cells = [cell.strip() for cell in next(row)]
        while cells and not cells[-1]:
            cells.pop()
        # A title or header may stand above the rows.
        if not cells or not (labels or cells[0].isdecimal()):
            continue
        number = int(cells[0]) if re.fullmatch("[0-9]{1,9}", cells[0]) else None
        if number is None or len(cells) != 5 or cells[3] not in ("0", "1", "2", "3"):
            raise InputError(
                f"{path}, line {line}: {text[:80]!r} is not a row such as 0001,161,stadium,0,0, "
                "with a weather from 0 to 3; restore the file."
            )
        label = ImageLabel(" ".join(cells[2].casefold().split()), WEATHERS[int(cells[3])])
        if labels.setdefault(number, label) != label:
            raise InputError(f"{path}, line {line}: image {cells[0]} has two rows; keep one.")
    return labels


def read_jhu_points(path: Path) -> np.ndarray:
    """Read (heads, 2) x and y from a file in `gt/`, which may be empty."""
    heads = [mark.head for labels in read_label_file(path) for mark in labels.marks]
    if None in heads:
        raise InputError(f"{path}: holds boxes, not JHU-Crowd++'s heads; restore the file.")
    return np.array(heads, np.float32).reshape(-1, 2)
