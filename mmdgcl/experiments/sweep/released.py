"""The migration of sweeps' folders that the first release named by a digest of its own.

That digest read the files under each `data_root`. A folder whose digest still fits gets a marker
with its key in the run store, and keeps its name, since users' scripts hold its paths.
"""

import hashlib
import json
import os
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from mmengine.config import Config

from mmdgcl.experiments.store import Store
from mmdgcl.io.media.images import IMAGE_SUFFIXES

_LABEL_SUFFIXES = {".mat", ".txt", ".csv", ".tsv", ".json", ".odgt", ".xml"}


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=repr).encode()).hexdigest()[:10]


def _files(folder: Path, above: frozenset[Path]) -> Iterator[Path]:
    if folder.is_dir() and os.access(folder, os.R_OK) and folder.resolve() not in above:
        for path in folder.iterdir():
            yield from [path] if path.is_file() else _files(path, above | {folder.resolve()})


def _data(root: Path, store: Store) -> str:
    namesakes = (p for p in root.parent.glob("*") if p.name[:3].lower() == root.name[:3].lower())
    found = []
    for top in [root] if root.is_dir() else namesakes:
        for file in _files(top, frozenset([store.work_dir.resolve()])):
            if file.suffix.lower() in IMAGE_SUFFIXES:
                found.append((str(file.relative_to(top)), str(file.stat().st_size)))
            elif file.suffix.lower() in _LABEL_SUFFIXES:
                found.append((str(file.relative_to(top)), store.content(str(file))))
    return _digest(sorted(found))


def _resolved(value: Any, store: Store, key: Any = None) -> Any:
    if isinstance(value, Mapping):
        return {str(name): _resolved(item, store, name) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_resolved(item, store) for item in value]
    if not isinstance(value, str) or (key != "data_root" and os.path.isfile(value)):
        return store.content(value)
    path = Path(value)
    if key == "data_root":
        return _data(path, store)
    if "{domain}" in value:
        lists = path.parent.glob(path.name.replace("{domain}", "*"))
        return {each.name: store.content(str(each)) for each in lists}
    # That digest did not see labels outside `data_root`, so nothing vouches for such a run.
    outside = key in ("labels", "ann_file") and (path.is_absolute() or ".." in path.parts)
    return "unvouched" if outside else value


def adopt(cfg: Config, store: Store, name: str, key: str, job: str) -> Path | None:
    """Return the first release's folder for a run, if any, now holding `key` and `job`'s record."""
    stem = f"{name}-seed{cfg.randomness.seed}-"
    locks = store.work_dir.glob("*/.sweep-lock")
    old = [p.parent for p in locks if p.parent.name.startswith(stem)]
    if not (old := [folder for folder in old if not any(folder.glob(".key-*"))]):
        return None
    settings = cfg.to_dict()
    testing = {k: settings.pop(k, None) for k in ("test_dataloader", "test_evaluator", "test_cfg")}
    training = {
        k: v
        for k, v in settings.items()
        if k not in ("work_dir", "launcher", "resume", "log_level")
        and not (isinstance(v, Mapping) and "data_root" in v)
    }
    folder = store.work_dir / (stem + _digest(_resolved(training, store)))
    if folder not in old:
        return None
    if (record := folder / f"job-{_digest(_resolved(testing, store))}.json").is_file():
        shutil.copyfile(record, folder / f"{job}.json")
    (folder / f".key-{key}").touch()
    return folder
