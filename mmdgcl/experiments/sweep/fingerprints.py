"""Digests that say whether a run of a sweep is still the one that its config asks for."""

import functools
import hashlib
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmengine.config import Config

from mmdgcl.io.digests import file_digest
from mmdgcl.io.media.images import IMAGE_SUFFIXES

_LABEL_SUFFIXES = {".mat", ".txt", ".csv", ".tsv", ".json", ".odgt", ".xml"}
_TESTING = ("test_dataloader", "test_evaluator", "test_cfg")
_INCIDENTAL = ("work_dir", "launcher", "resume", "log_level")


def _digest(value: Any) -> str:
    text = json.dumps(value, sort_keys=True, default=repr)
    return hashlib.sha256(text.encode()).hexdigest()[:10]


class Fingerprints:
    """Digests of settings in which files count by content, and data by labels and image sizes."""

    def __init__(self, work_dir: Path) -> None:
        self._work_dir = work_dir.resolve()
        self._of_data = functools.cache(self._read_data)

    def _read_data(self, root: str) -> str:
        path = Path(root)
        # The public sets are also found under the names that their archives give them.
        folders = [path] if path.is_dir() else _namesakes(path)
        found = []
        for top in folders:
            for folder, children, names in os.walk(top, followlinks=True):
                children[:] = [c for c in children if Path(folder, c).resolve() != self._work_dir]
                for file in (Path(folder, name) for name in names):
                    if file.suffix.lower() in IMAGE_SUFFIXES and file.is_file():
                        found.append((str(file.relative_to(top)), str(file.stat().st_size)))
                    elif file.suffix.lower() in _LABEL_SUFFIXES and file.is_file():
                        found.append((str(file.relative_to(top)), file_digest(file)))
        return _digest(sorted(found))

    def _resolved(self, value: Any, key: Any = None) -> Any:
        if isinstance(value, Mapping):
            return {str(name): self._resolved(item, name) for name, item in value.items()}
        if isinstance(value, list | tuple):
            return [self._resolved(item) for item in value]
        if isinstance(value, str) and key == "data_root":
            return self._of_data(value)
        if isinstance(value, str) and "{domain}" in value:
            lists = Path(value).parent.glob(Path(value).name.replace("{domain}", "*"))
            return {path.name: file_digest(path) for path in lists}
        return file_digest(value) if isinstance(value, str) and os.path.isfile(value) else value

    def __call__(self, cfg: Config) -> tuple[str, str]:
        """Of training, and of testing."""
        settings = cfg.to_dict()
        testing = {key: settings.pop(key, None) for key in _TESTING}
        # A config's other variables count only through the settings that were made from them.
        training = {k: v for k, v in settings.items() if k not in _INCIDENTAL and not _is_helper(v)}
        return _digest(self._resolved(training)), _digest(self._resolved(testing))


def _namesakes(path: Path) -> list[Path]:
    prefix = path.name[:3].casefold()
    return sorted(p for p in path.parent.glob("*") if p.name.casefold().startswith(prefix))


def _is_helper(value: Any) -> bool:
    """Whether a top-level variable only spells out a data set for the loaders to use."""
    return isinstance(value, Mapping) and "data_root" in value
