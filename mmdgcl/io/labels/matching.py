"""Which image a label file, or a row of one, belongs to, and which split an image is in."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PurePath

from mmdgcl.errors import InputError
from mmdgcl.io.media.images import IMAGE_SUFFIXES

# What Label Studio puts before the name of an uploaded file.
UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}(-|__)")
_SPLIT = re.compile(r"(train|val|test)(ing|id|idation)?([-_ ]?(data|set|images|[0-9]+))?")
_DECORATION = re.compile(r"^gt[-_]|[-_.](ann|gt|points|labels?)$")
# Folders that say what their files are, and not where or when they were taken.
_PLAIN_FOLDER = re.compile(
    r"(jpeg|png)?(image|img|photo|picture|pic|frame)s?|img1|data|default|obj_\w+_data|\.*|\w:"
)


def split_of(path: PurePath) -> str | None:
    """Return "train", "val" or "test" if a folder of this relative path, the innermost, says so."""
    matches = (_SPLIT.fullmatch(part.lower()) for part in reversed(path.parent.parts))
    return next((match[1] for match in matches if match), None)


def camera_of(path: PurePath) -> str:
    """Return the folders of a relative path, less those such as `images` and `train`."""
    return "/".join(part for part in path.parent.parts if _is_place(name_key(part)))


def name_key(name: str) -> str:
    """Return what two spellings of one file name share."""
    # macOS stores an accent apart from its letter; the tables that people type do not.
    return unicodedata.normalize("NFC", name.strip()).casefold()


def is_image_name(text: str) -> bool:
    """Tell whether text ends in the suffix of a photo."""
    return "." in text and "." + text.rpartition(".")[2].lower() in IMAGE_SUFFIXES


def _is_place(folder: str) -> bool:
    return not (_PLAIN_FOLDER.fullmatch(folder) or _SPLIT.fullmatch(folder))


Folders = tuple[str, ...]


class _Namesakes:
    """Images of one name, indexed by their folders so that each is found in constant time."""

    def __init__(self, folders: dict[Path, Folders]) -> None:
        self._folders = folders
        self._by_tail: dict[Folders, set[Path]] = defaultdict(set)
        self._by_folder: dict[str, set[Path]] = defaultdict(set)
        self._answers: dict[tuple[Folders, Folders], list[Path]] = {}
        for image, parts in folders.items():
            for start in range(len(parts) + 1):
                self._by_tail[parts[start:]].add(image)
            for part in parts:
                self._by_folder[part].add(image)

    def nearest(self, named: Folders, label: Folders) -> list[Path]:
        """Those that end in most of the named folders, and then share most with the label's."""
        tail = next((named[i:] for i in range(len(named)) if named[i:] in self._by_tail), ())
        shared = tuple(part for part in (*label, *named) if part in self._by_folder)
        if (tail, shared) not in self._answers:
            found = self._by_tail[tail]
            for images in sorted((self._by_folder[part] for part in shared), key=len):
                found = found & images or found
            # The fewest other folders, then the same order of folders.
            ranks = {
                image: (
                    len(set(self._folders[image]) - set(shared)),
                    not self._in_order(image, shared),
                )
                for image in found
            }
            best = min(ranks.values(), default=None)
            self._answers[tail, shared] = sorted(i for i in found if ranks[i] == best)
        return self._answers[tail, shared]

    def _in_order(self, image: Path, shared: Folders) -> bool:
        rest = iter(shared)
        return all(part in rest for part in self._folders[image] if part in shared)


class ImageIndex:
    """The images under a folder, for finding the one that a label means."""

    def __init__(self, folder: Path, images: Sequence[Path]) -> None:
        self._folder = folder
        self._above = set(map(name_key, folder.absolute().parts))
        self._known: dict[Path, Folders] = {}
        self._by_name = defaultdict(list)
        self._namesakes: dict[tuple[str, str | None], _Namesakes] = {}
        for image in images:
            names = {name_key(image.name), name_key(image.stem)}
            # An upload to Label Studio gains a prefix, and underscores for spaces.
            uploaded = {"/" + UPLOAD_PREFIX.sub("", name).replace(" ", "_") for name in names}
            for name in names | uploaded:
                self._by_name[name].append(image)
        self._places = {part for image in images for part in self._folders(image)}

    def find(self, file: Path, named: str | None) -> Path | None:
        """Return the image that `file` names, or that it is named after: a.txt, GT_a.mat.

        Among images of one name, it is the one that shares the most folders with the label. A
        label that belongs in another split's or camera's folder has no image.

        Raises:
            InputError: Two images fit equally well.
        """
        if named is None:
            stem = name_key(file.stem)
            names, folders = [stem, _DECORATION.sub("", stem)], []
        else:
            *folders, name = name_key(named).replace("\\", "/").split("/")
            stem, suffix = os.path.splitext(name)
            # Labels outlive a conversion from HEIC to JPEG.
            names = [name, stem] if suffix in IMAGE_SUFFIXES else [name]
        names += [f"/{names[0]}", UPLOAD_PREFIX.sub("", names[0])]
        label = self._folders(file)
        # train.json speaks of the images of its split, but test.txt of test.jpg.
        own = re.split("[-_.]", file.stem) if named else []
        split = split_of(PurePath(*label, *folders, "file"))
        hint = split_of(PurePath(*own, "file"))
        for name in filter(self._by_name.__contains__, names):
            found = self._nearest(name, split or hint, tuple(folders), label)
            if hint and not split and not found:
                found = self._nearest(name, None, tuple(folders), label)
            if found and self._is_elsewhere(found[0], folders, label):
                continue
            if len(found) > 1:
                raise InputError(
                    f"{file}: {named or 'its name'} fits both {found[0]} and {found[1]}; rename "
                    "one, or name the image with its folder and suffix."
                )
            if found:
                return found[0]
        return None

    def _nearest(self, name: str, split: str | None, named: Folders, label: Folders) -> list[Path]:
        if (namesakes := self._namesakes.get((name, split))) is None:
            folders = {image: self._folders(image) for image in self._by_name[name]}
            if split:
                splits = {i: split_of(PurePath(*parts, "file")) for i, parts in folders.items()}
                folders = {i: parts for i, parts in folders.items() if splits[i] in (None, split)}
            if len(self._by_name[name]) < 2:
                return list(folders)
            namesakes = self._namesakes[name, split] = _Namesakes(folders)
        return namesakes.nearest(named, label)

    def _is_elsewhere(self, image: Path, named: list[str], label: Folders) -> bool:
        """Whether the label and the image each have a place, and these differ."""
        folders = self._folders(image)
        places = [part for part in named if _is_place(part)]
        if named and (not named[0] or named[0].endswith(":")):
            places = places[-1:]  # The rest of an absolute path is another machine's business.
        # Any folder may hold label files, but one that holds photos is those photos'.
        places += (part for part in label if part in self._places and _is_place(part))
        return any(part not in folders and part not in self._above for part in places) and any(
            _is_place(part) and part not in named and part not in label for part in folders
        )

    def _folders(self, path: Path) -> Folders:
        if (parent := path.parent) not in self._known:
            inside = PurePath(os.path.relpath(parent, self._folder))
            self._known[parent] = tuple(map(name_key, inside.parts))
        return self._known[parent]
