"""What a user states that labels mean, where their files do not say: `--labels-are`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from mmdgcl.errors import InputError
from mmdgcl.io.labels.marks import ImageLabels

_WORDS = {
    "units": r"pixels|percent|fractions|scale=(?!0*\.?0*$)[0-9]{0,6}\.?[0-9]{1,9}"
    r"|[1-9][0-9]{0,6}x[1-9][0-9]{0,6}",
    "boxes": "heads|bodies",
    "layout": "xywh|cxcywh|xyxy",
    "empty": "empty",
    "additive": "additive",
}
_FULL_SCALE = {"fractions": 1, "percent": 100}


@dataclass(frozen=True)
class Meaning:
    """The words of `labels_are`, by what they speak of; a word that was not given is empty.

    Attributes:
        units: `pixels`, `percent`, `fractions`, `scale=N`, or the size that was labelled as `WxH`.
        boxes: `heads` or `bodies`.
        layout: `xywh`, `cxcywh` or `xyxy`.
        empty: Nobody is in any image.
        additive: The rows of several annotators or frames in one image are different people.
        class_names: The names of YOLO's class numbers, in place of those in a file.
    """

    units: str = ""
    boxes: str = ""
    layout: str = ""
    empty: str = ""
    additive: str = ""
    class_names: Sequence[str] | None = None

    @classmethod
    def parse(cls, labels_are: str | Sequence[str] | None, **others: Any) -> "Meaning":
        """Read words such as `percent,bodies`.

        Raises:
            InputError: A word is unknown, or contradicts another.
        """
        text = labels_are if isinstance(labels_are, str) else ",".join(labels_are or [])
        said: dict[str, str] = {}
        for word in re.findall(r"[^\s,]+", text.lower()):
            topic = next((key for key, words in _WORDS.items() if re.fullmatch(words, word)), None)
            if topic is None or said.setdefault(topic, word) != word:
                raise InputError(
                    f"--labels-are (labels_are) cannot take {word!r} here. Give at most one of "
                    "each, with commas between: pixels, percent, fractions, scale=N or WxH; heads "
                    "or bodies; xywh, cxcywh or xyxy; empty; additive."
                )
        return cls(**said, **others)

    def apply(self, labels: ImageLabels) -> None:
        """Rewrite an image's labels as stated. What a format or its tool defines is left alone."""
        if labels.raw_boxes and self.layout in ("cxcywh", "xyxy"):
            for mark in labels.marks:
                if mark.box:
                    x, y, a, b = mark.box
                    centred = self.layout == "cxcywh"
                    mark.box = (x - a / 2, y - b / 2, a, b) if centred else (x, y, a - x, b - y)
        if labels.units == "fractions" or self.units in ("", "pixels"):
            return
        if full := _FULL_SCALE.get(self.units):
            values = (v for mark in labels.marks for v in (*(mark.box or ()), *(mark.head or ())))
            if labels.units == "assumed" or max(values, default=0) <= 1.1 * full:
                _multiply(labels, 1 / full)
                labels.units = "fractions"
        elif labels.units == "assumed" or not labels.size_hw:
            if self.units.startswith("scale="):
                _multiply(labels, float(self.units.removeprefix("scale=")))
            else:
                width, height = map(int, self.units.split("x"))
                labels.size_hw, labels.resized = (height, width), True


def state(words: str) -> str:
    """Return how a remedy names `labels_are`, for commands and configs alike."""
    return f"--labels-are {words} (labels_are={words!r} in a config)"


def _multiply(labels: ImageLabels, factor: float) -> None:
    for mark in labels.marks:
        if box := mark.box:
            mark.box = box[0] * factor, box[1] * factor, box[2] * factor, box[3] * factor
        if mark.head:
            mark.head = mark.head[0] * factor, mark.head[1] * factor
        if mark.outline is not None:
            mark.outline = mark.outline * factor
