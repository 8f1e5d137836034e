"""The run store under `continual`, `search` and `sweep`: keys, locks, records and reports.

A run lives in a folder named after all that it depends on. A changed setting, label, image size or
first weight therefore gives a new folder: nothing stale is reused, nothing is overwritten, and
experiments that share a run do it once. Users' folders hold these keys, so they must never change.
"""

import copy
import functools
import hashlib
import inspect
import json
import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout
from mmengine.config import Config

from mmdgcl.checkpoint.ready import is_ready, weights_path
from mmdgcl.compat.patching import in_scope
from mmdgcl.config_tree import parts
from mmdgcl.engine.loaders import build_dataset
from mmdgcl.engine.work_dir import set_aside
from mmdgcl.errors import InputError
from mmdgcl.io.atomic import PARTIAL_PREFIX, atomic_path
from mmdgcl.io.digests import file_digest
from mmdgcl.registry import HOOKS

# Of keys, and of records.
VERSION = 1
# Settings that cannot change a run's result.
_INCIDENTAL = (
    *("work_dir", "launcher", "resume", "log_level", "log_processor", "visualizer"),
    "custom_imports",
)


class Busy(Exception):
    """The error that says that another command is doing this run."""


def _as_data(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return getattr(value, "__qualname__", None) or str(value)


def digest(value: Any) -> str:
    """Return the SHA-256 of settings or labels, whatever the order of their keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=_as_data).encode()).hexdigest()


def hooks_of(cfg: Any) -> list[dict]:
    """Return the configs of all of a run's hooks."""
    hooks = [*(cfg.get("default_hooks") or {}).values(), *(cfg.get("custom_hooks") or ())]
    return [hook for hook in hooks if isinstance(hook, dict) and "type" in hook]


def old_data_of(cfg: Any) -> list[dict]:
    """Return the configs of the data sets that a run's hooks replay."""
    given = (hook.get("old_data") for hook in hooks_of(cfg))
    each = (one for old in given for one in (old if isinstance(old, list) else [old]))
    return [one for one in each if isinstance(one, dict)]


def _own_code(hook: Mapping[str, Any]) -> str | None:
    """The file of a user's hook, which is as much a part of their method as its settings."""
    kind = HOOKS.get(hook["type"]) if isinstance(hook["type"], str) else hook["type"]
    ours = kind is None or kind.__module__.partition(".")[0] in ("mmdgcl", "mmengine", "mmdet")
    return None if ours else getattr(inspect.getmodule(kind), "__file__", None)


class Store:
    """The runs under one work directory. Labels and files are read once for each store."""

    def __init__(self, work_dir: Path) -> None:
        self.work_dir = work_dir
        self._labels: dict[str, str] = {}
        self._file_digest = functools.cache(file_digest)

    def content(self, path: Any) -> Any:
        """Return the digest of the file that a value names, or else the value."""
        return self._file_digest(path) if isinstance(path, str) and os.path.isfile(path) else path

    def labels(self, dataset_cfg: dict, cfg: Config) -> str:
        """Return a digest of the labels as the data set reads them, and of its images' sizes."""
        if (key := digest(dataset_cfg)) not in self._labels:
            with in_scope(cfg.get("default_scope", "mmengine")):
                dataset = build_dataset(dataset_cfg)
            infos = map(dataset.get_data_info, range(len(dataset)))
            sized = ([i, "img_path" in i and os.path.getsize(i["img_path"])] for i in infos)
            self._labels[key] = digest(list(map(digest, sized)))
        return self._labels[key]

    def key(self, settings: dict[str, Any], *more: Any) -> str:
        """Return the key of a run with these settings, which also depends on `more`."""
        settings = copy.deepcopy({k: v for k, v in settings.items() if k not in _INCIDENTAL})
        first: Any = settings.get("load_from")
        settings["load_from"] = self.content(str(weights_path(first)) if is_ready(first) else first)
        for part in parts(settings):
            # The labels say which images a split took.
            if isinstance(split := part.get("holdout"), dict) and "part" in split:
                split.pop("by", None)
        for hook in hooks_of(settings):
            hook.update(snapshot=self.content(hook.get("snapshot")))
            hook.update(code=self.content(_own_code(hook)))
        return f"seed{settings['randomness']['seed']}-{digest([VERSION, settings, *more])[:10]}"

    def find(self, key: str) -> Path | None:
        """Return the folder of a key, under whatever name it was first run."""
        adopted = (marker.parent for marker in self.work_dir.glob(f"*/.key-{key}"))
        return next(self.work_dir.glob(f"*-{key}"), None) or next(adopted, None)

    @contextmanager
    def lock(self, key: str, wait: bool = False) -> Iterator[None]:
        """Keep other commands from a key.

        Raises:
            Busy: Another command holds it, and `wait` is False.
        """
        (locks := self.work_dir / ".locks").mkdir(parents=True, exist_ok=True)
        with ExitStack() as held:
            try:
                held.enter_context(FileLock(locks / key, timeout=-1 if wait else 0))
            except Timeout:
                raise Busy(key) from None
            yield

    @contextmanager
    def reporting(self, *names: str) -> Iterator[Path]:
        """Yield an empty folder, whose files then replace an earlier report's, as a whole.

        If the earlier files among `names` hold other results, or a user's changes, they all move
        to a new subfolder named `previous`, or `previous_2` and so on.
        """
        with (
            self.lock("reports", wait=True),
            tempfile.TemporaryDirectory(prefix=PARTIAL_PREFIX, dir=self.work_dir) as folder,
        ):
            yield Path(folder)
            new = {path.name: path for path in Path(folder).iterdir()}
            old = [path for name in names if (path := self.work_dir / name).exists()]
            # Figures follow from the tables, and a PDF's bytes hold the time.
            texts = (path for path in old if path.suffix in (".json", ".csv", ".md"))
            if any(p.name not in new or p.read_bytes() != new[p.name].read_bytes() for p in texts):
                set_aside(old, self.work_dir / "previous")
            for name, path in new.items():
                path.replace(self.work_dir / name)


def write_record(path: Path, indent: int | None = 1, **record: Any) -> None:
    """Write a JSON record atomically, with its version."""
    with atomic_path(path) as partial:
        text = json.dumps({"version": VERSION, **record}, indent=indent)
        partial.write_text(text, encoding="utf-8")


def read_record(path: Path, *needed: str) -> dict[str, Any]:
    """Return a run's record, which is empty if there is none yet.

    Raises:
        InputError: It is damaged, of an unknown version, or lacks one of the `needed` keys.
    """
    if not path.is_file():
        return {}
    try:
        record = json.loads(path.read_text(encoding="utf-8"))
        if record["version"] == VERSION and record.keys() >= set(needed):
            return record
    except (ValueError, KeyError, TypeError):
        pass
    raise InputError(
        f"{path} is damaged or of another version; delete {path.parent} to do that run again."
    )
