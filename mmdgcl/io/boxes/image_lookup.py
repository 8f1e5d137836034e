"""Which labelled image a detector's result speaks of."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from mmdgcl.errors import InputError
from mmdgcl.io.boxes import ImageId, Truth

Key = tuple[ImageId, str | None]  # a result's id, and its file name if it has one


@dataclass
class ImageLookup:
    """Finds an image's index in the labels, or raises an `InputError` that names `source`."""

    truth: Truth
    source: Path

    @cached_property
    def _ids(self) -> dict[str, int]:
        ids = [str(id_) for id_ in self.truth.ids]
        # Ultralytics gives 000123.jpg the id 123.
        bare = {id_.lstrip("0") or "0": i for i, id_ in enumerate(ids) if id_.isdigit()}
        return bare | {id_: i for i, id_ in enumerate(ids)}

    @cached_property
    def _names(self) -> dict[str, list[int]]:
        names = defaultdict(list)
        for i, name in enumerate(self.truth.names):
            for tail in dict.fromkeys(_tails(name)):
                names[tail].append(i)
        return names

    @cached_property
    def _numbers(self) -> dict[str, int]:
        """The images by the number that is their file name, where no two share one."""
        numbers = defaultdict(list)
        for i, name in enumerate(self.truth.names):
            if (stem := _tails(name)[-1]).isdigit():
                numbers[stem.lstrip("0") or "0"].append(i)
        return {number: found[0] for number, found in numbers.items() if len(found) == 1}

    @cached_property
    def _has_names(self) -> bool:
        return list(self.truth.names) != list(map(str, self.truth.ids))

    def by_id(self, id_: ImageId) -> int:
        """Return the image with this id or, for text, this name."""
        if str(id_) in self._ids:
            return self._ids[str(id_)]
        if isinstance(id_, str):
            return self.by_name(id_)
        if id_ == 0 and "1" in self._ids:
            raise InputError(
                f"{self.source}: has results for image 0, and the labels count from 1; add 1 to "
                "each image id."
            )
        raise self._unknown(id_, self.truth.ids[0])

    def by_name(self, name: str, hint: int | None = None) -> int:
        """Return the image whose path ends most like `name`, suffix aside; of several, `hint`."""
        found = next((self._names[tail] for tail in _tails(name) if tail in self._names), None)
        if not found:
            raise self._unknown(name, self.truth.names[0])
        if hint is not None and hint in found:
            return hint
        # a.jpg and north/a.jpg may both be labelled; south/a.jpg is then the first.
        whole = [i for i in found if _tails(self.truth.names[i])[1] in _tails(name)]
        if len(found) > 1 and len(whole) != 1:
            first, second = (self.truth.names[i] for i in found[:2])
            raise InputError(
                f"{self.source}: {name!r} could be {first!r} or {second!r}; give paths that "
                "end as those in the labels do."
            )
        return (whole or found)[0]

    def by_frame(self, frame: int, video: str) -> int:
        """Return the image for a video's frame, counted from 0, in labels of frames from 1."""
        if self._numbers.get(str(frame + 1), -1) != self._ids.get(str(frame + 1)):
            raise InputError(
                f"{self.source}: has frame {frame} of the video {video!r}, which the labels do not "
                "number; run `mmdgcl detect` on the labelled images, or give MOT's gt.txt."
            )
        return self._ids[str(frame + 1)]

    def by_ids_and_names(self, keys: Sequence[Key]) -> tuple[dict[Key, int], dict[Key, int]]:
        """Pair COCO results with images. A file name decides, since tools make up their ids.

        Returns:
            Each key's image; and, if the ids could as well be the images' file names, as
            Ultralytics makes them, each key's image on that reading.
        """
        numbered: dict[Key, int] = {}
        if all(not name and str(id_) in self._numbers for id_, name in keys):
            numbered = {key: self._numbers[str(key[0])] for key in keys}
            if any(str(id_) not in self._ids for id_, _ in keys):
                return numbered, {}
        index: dict[Key, int] = {}
        for id_, name in keys:
            if name and self._has_names:
                made_up = _tails(name)[-1].lstrip("0") == str(id_).lstrip("0")
                index[id_, name] = self.by_name(name, None if made_up else self._ids.get(str(id_)))
            else:
                index[id_, name] = self.by_id(id_)
        return index, {} if numbered == index else numbered

    def _unknown(self, given: ImageId, example: ImageId) -> InputError:
        return InputError(
            f"{self.source}: has results for image {given!r}, which is not in the labels (their "
            f"first is {example!r}); use the labels and the results of the same images."
        )


def _tails(name: str) -> list[str]:
    """Return `a/b.jpg`, `a/b`, `b.jpg` and `b` for `a/b.jpg`: the closest match comes first."""
    parts = name.replace("\\", "/").split("/")
    tails = ("/".join(parts[i:]) for i in range(len(parts)))
    return [form for tail in tails for form in (tail, os.path.splitext(tail)[0])]
