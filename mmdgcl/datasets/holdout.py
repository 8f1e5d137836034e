"""The `holdout` argument that every data set takes."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

from mmengine.dataset import BaseDataset

from mmdgcl.errors import InputError
from mmdgcl.functional.splits import split_indices
from mmdgcl.io.typed_json import read_text

_KEYS = ("part", "fraction", "seed", "by", "val_list", "train_list")


class HoldoutDataset(BaseDataset):
    """A data set that can be cut into a training and a validation side.

    Args:
        holdout: Take one side of a split: `part` is "train" or "val". The split follows `fraction`,
            `seed` and `by` ("name", "shuffle" or "last"), or the files `val_list` and `train_list`;
            a side without a list gets the rest. The Runner fills in the config's top-level
            `holdout`.
        kwargs: `BaseDataset`'s, such as `data_root`, `pipeline` and `indices`.

    Raises:
        InputError: `holdout` has an unknown key or part.
    """

    # A published set never changes, and its results were measured on the shuffle.
    HOLDOUT_BY = "name"

    def __init__(self, holdout: Mapping[str, Any] | None = None, **kwargs: Any) -> None:
        if holdout and (holdout.keys() - _KEYS or holdout.get("part") not in ("train", "val")):
            raise InputError(
                f"holdout is {dict(holdout)}; expected part='train' or 'val', and any of "
                f"{', '.join(_KEYS[1:])}."
            )
        self.holdout = holdout
        super().__init__(**kwargs)

    def split_again(
        self, fraction: float = 0.2, seed: int = 0, by: str | None = None
    ) -> tuple[list[int], list[int]]:
        """Return the indices of a further split of this set, independent of its `holdout`."""
        paths = [self.get_data_info(i)["img_path"] for i in range(len(self))]
        by = by or (self.holdout or {}).get("by") or self.HOLDOUT_BY
        return split_indices([f"again/{name}" for name in self._names(paths)], fraction, seed, by)

    def _names(self, paths: Sequence[str]) -> list[str]:
        root = os.path.expanduser(self.data_prefix.get("img") or self.data_root or ".")
        return [Path(path).as_posix().removeprefix(f"{Path(root).as_posix()}/") for path in paths]

    def _own_part(self, infos: list[dict[str, Any]]) -> list[dict[str, Any]]:
        if not self.holdout:
            return infos
        split: dict[str, Any] = {"by": self.HOLDOUT_BY}
        split |= {key: value for key, value in self.holdout.items() if value is not None}
        part, val_list, train_list = (split.pop(k, None) for k in ("part", *_KEYS[-2:]))
        paths, everything = [info["img_path"] for info in infos], set(range(len(infos)))
        train = _listed(paths, train_list) if train_list else None
        if val_list:
            held = _listed(paths, val_list)
        else:
            held = everything - (train or set(split_indices(self._names(paths), **split)[0]))
        train = train or everything - held
        if shared := train & held:
            name = Path(paths[min(shared)]).name
            raise InputError(f"{name} is in both {train_list} and {val_list}; keep it in one.")
        return [infos[index] for index in sorted(held if part == "val" else train)]


def _listed(paths: Sequence[str], listing: str) -> set[int]:
    """The images that a text file names, one a line, by file name or by the end of their path."""
    by_tail = defaultdict(list)
    for index, text in enumerate(paths):
        path = Path(text.casefold())
        for parts in {path.parts, path.with_suffix("").parts}:
            for start in range(len(parts)):
                by_tail[parts[start:]].append(index)
    listed = set()
    for number, line in enumerate(read_text(Path(listing)).splitlines(), 1):
        parts = PurePosixPath(line.strip(' \t",;').replace("\\", "/").casefold()).parts
        if not parts or parts[0].startswith("#"):
            continue
        found = by_tail[parts[-1:]]
        if len(found) > 1:
            found = by_tail[parts]
        if len(found) != 1:
            raise InputError(
                f"{listing}, line {number}: {line.strip()[:80]!r} does not name exactly one "
                "image of the set. Give one file name a line, with its folder if names repeat."
            )
        listed.add(found[0])
    if not 0 < len(listed) < len(paths):
        raise InputError(
            f"{listing} names {len(listed)} of {len(paths)} images; list some, but not all."
        )
    return listed
