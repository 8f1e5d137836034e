"""Listing users' folders, and keeping a tally of what is left out."""

import fnmatch
import glob
import os
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

from mmdgcl.errors import InputError

OnError = Callable[[InputError], None]

# What archivers and network drives leave beside photos, under the photos' own names.
_LITTER = ("__MACOSX", "@eaDir")
# Our own pictures, such as a.jpg.overlay.jpg: a second run must not take them for input.
_DRAWN = re.compile(r"\.\w{2,5}\.((overlay|labels|sample)(-\d+)?\.(jpg|mp4)|plot(-\d+)?\.png)$")
_EXAMPLES = 3


class Skipped:
    """A tally of the inputs that a run skipped, by reason. Its length is their number.

    Attributes:
        counts: How many were skipped for each reason.
    """

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self._examples: dict[str, list[str]] = {}

    def add(self, name: object, reason: str) -> None:
        """Count one input.

        Args:
            name: Its path, or whatever else names it.
            reason: A few words that can follow a number, such as "unreadable".
        """
        self.counts[reason] += 1
        if self.counts[reason] <= _EXAMPLES:
            self._examples.setdefault(reason, []).append(str(name))

    def __len__(self) -> int:
        return self.counts.total()

    def summary(self) -> str:
        """Return a line such as `Skipped 2 inputs: 2 not a photo or video (a.txt, b.pdf)`."""
        reasons = "; ".join(
            f"{count} {reason} ({', '.join(self._examples[reason])}{', ...' * (count > _EXAMPLES)})"
            for reason, count in self.counts.most_common()
        )
        return f"Skipped {len(self)} input{'s' * (len(self) != 1)}{': ' * bool(reasons)}{reasons}."


def natural_order(path: str | os.PathLike[str]) -> list[str | int]:
    """Return a sort key that puts 2.jpg before 10.jpg."""
    pieces = re.split(r"([0-9]+)", os.fspath(path))
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)]


def reason_to_skip(name: str, suffixes: Collection[str] | None = None) -> str | None:
    """Say why a file that was met in a folder, rather than named, is not one to read.

    Args:
        name: The name of a file, or of a folder.
        suffixes: The lower-case suffixes that a file may have. None for a folder.

    Returns:
        The reason, or None if it is to be read.
    """
    if name.startswith(".") or name in _LITTER:
        return "hidden"
    if suffixes is None:
        return None
    if os.path.splitext(name)[1].lower() not in suffixes:
        return "of an unknown file type"
    return "drawn by mmdgcl" if _DRAWN.search(name) else None


def list_files(
    folder: str | os.PathLike[str],
    suffixes: Collection[str],
    on_error: OnError,
    skipped: Skipped | None = None,
) -> list[Path]:
    """List the files under a folder and its subfolders, in natural order.

    Args:
        folder: Symbolic links in it are followed, but no folder is listed twice.
        suffixes: The lower-case suffixes to take, in any letter case.
        on_error: Is given the error of each folder that cannot be read.
        skipped: Counts the other files, and the hidden folders.
    """
    files = []
    for parent, names in _walk(os.fspath(folder), on_error, skipped):
        for name in sorted(names):
            if not (reason := reason_to_skip(name, suffixes)):
                files.append(Path(parent, name))
            elif skipped is not None and not name.startswith(".mmdgcl"):
                skipped.add(Path(parent, name), reason)
    return sorted(files, key=natural_order)


def expand_glob(pattern: str, on_error: OnError) -> list[str]:
    """List what a glob matches, in natural order, less what lies within a matched folder.

    Unlike `glob.glob`, it reports the folders that it cannot read, and survives a loop of links.

    Args:
        pattern: `**` stands for any depth of folders. At the end it matches the folder itself.
        on_error: Is given the error of each folder that cannot be read.
    """
    paths, parts = [""], Path(pattern).parts
    for position, part in enumerate(parts, 1):
        folders, paths = [path for path in paths if os.path.isdir(path or ".")], []
        for folder in folders:
            if part == "**":
                below = (parent for parent, _ in _walk(folder or ".", on_error))
                paths += [folder or "."] if position == len(parts) else below
                continue
            try:
                if glob.has_magic(part):
                    names = fnmatch.filter(os.listdir(folder or "."), part)
                    names = [name for name in names if name[0] != "." or part[0] == "."]
                else:
                    os.lstat(os.path.join(folder, part))
                    names = [part]
            except FileNotFoundError:
                continue
            except OSError as error:
                on_error(_unreadable(folder or ".", error))
                continue
            paths += (str(Path(folder, name)) for name in names)
    found = set(paths)
    outermost = (path for path in found if found.isdisjoint(map(str, Path(path).parents)))
    return sorted(outermost, key=natural_order)


def _walk(
    folder: str, on_error: OnError, skipped: Skipped | None = None
) -> Iterator[tuple[str, list[str]]]:
    seen = set()
    for parent, folders, names in os.walk(
        folder, onerror=lambda error: on_error(_unreadable(error.filename, error)), followlinks=True
    ):
        if (real := os.path.realpath(parent)) in seen:
            folders.clear()
            continue
        seen.add(real)
        for name in filter(reason_to_skip, folders):
            if skipped is not None:
                skipped.add(Path(parent, name), "hidden")
        folders[:] = sorted(name for name in folders if not reason_to_skip(name))
        yield parent, names


def _unreadable(folder: str, error: OSError) -> InputError:
    return InputError(f"{folder}: {error.strerror}; check its permissions")
