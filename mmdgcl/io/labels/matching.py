"""Which image a label file, or a row of one, belongs to."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path, PurePath

from mmdgcl.errors import InputError
from mmdgcl.io.media.images import IMAGE_SUFFIXES

_SPLIT = re.compile(r"(train|val|test)(ing|id|idation)?([-_ ]?(data|set|images|[0-9]+))?")
_DECORATION = re.compile(r"^gt[-_]|[-_.](ann|gt|points|labels?)$")


def split_of(path: PurePath) -> str | None:
    """The split, "train", "val" or "test", that the innermost such folder of a file names."""
    matches = (_SPLIT.fullmatch(part.lower()) for part in reversed(path.parent.parts))
    return next((match[1] for match in matches if match), None)


def name_key(name: str) -> str:
    # macOS stores an accent apart from its letter; the tables that people type do not.
    return unicodedata.normalize("NFC", name.strip()).casefold()


class ImageIndex:
    def __init__(self, folder: Path, images: Sequence[Path]) -> None:
        self._folder = folder
        self._by_name = defaultdict(list)
        for image in images:
            for name in {name_key(image.name), name_key(image.stem)}:
                self._by_name[name].append(image)

    def find(self, file: Path, named: str | None) -> Path | None:
        """The image that `file` names, or that it is named after: a.txt, a.jpg.txt, GT_a.mat.

        Among images of one name, it is the one that shares the most folders with the label.
        """
        if named is None:
            stem = name_key(file.stem)
            names, folders = [stem, _DECORATION.sub("", stem)], []
        else:
            *folders, name = name_key(named).replace("\\", "/").split("/")
            stem, suffix = os.path.splitext(name)
            # Labels outlive a conversion from HEIC to JPEG.
            names = [name, stem] if suffix in IMAGE_SUFFIXES else [name]
        label = self._inside(file)
        split = split_of(PurePath(*folders, "file")) or split_of(label)
        for name in names:
            found = [
                image
                for image in self._by_name.get(name, [])
                if not split or split_of(self._inside(image)) in (None, split)
            ]
            if len(found) > 1:
                nearness = {i: _nearness(self._inside(i), folders, label) for i in found}
                best = max(nearness.values())
                found = [image for image in found if nearness[image] == best]
            if len(found) > 1:
                raise InputError(
                    f"{file}: {named or 'its name'} fits both {found[0]} and {found[1]}; rename "
                    "one, or name the image with its folder and suffix."
                )
            if found:
                return found[0]
        return None

    def _inside(self, path: Path) -> PurePath:
        return PurePath(os.path.relpath(path, self._folder))


def _nearness(image: PurePath, named_folders: list[str], label: PurePath) -> tuple[int, int, int]:
    folders = [name_key(part) for part in image.parent.parts]
    label_folders = {name_key(part) for part in label.parent.parts}
    pairs = zip(reversed(folders), reversed(named_folders), strict=False)
    same_tail = list(takewhile(lambda pair: pair[0] == pair[1], pairs))
    others = set(folders) - label_folders - set(named_folders)
    return len(same_tail), len(label_folders.intersection(folders)), -len(others)
