"""One run of a sweep: its place in the run store, and the process that does it.

The folder is named after all that training depends on, and the record after what testing adds. So
tables that share a run train it once, and a new test set only tests again.
"""

import copy
import inspect
import os
import re
import signal
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmengine.runner import Runner

from mmdgcl import tasks
from mmdgcl.config_tree import parts, walk
from mmdgcl.engine.loaders import with_holdout
from mmdgcl.errors import InputError, MissingDataError
from mmdgcl.experiments.continual.plan import Plan
from mmdgcl.experiments.store import Store, digest, old_data_of, read_record, write_record
from mmdgcl.experiments.sweep.released import adopt
from mmdgcl.io.atomic import atomic_path

_TESTING = ("test_dataloader", "test_evaluator", "test_cfg")
_SECTIONS = {*inspect.signature(Runner).parameters, "continual", "holdout"}
_ERROR_LINE = re.compile(r"^(?:\[rank\d+\]: )?(?:mmdgcl: error: (.*)|([\w.]*Error: .*))", re.M)
# What a job gets to save its state after SIGTERM; torchrun gives its own processes 30.
_GRACE_SECONDS = 40


def _datasets(loader: Any) -> dict[str, Any]:
    loader = loader or {}
    named = loader.get("domains") or {"": loader.get("dataset")}
    return {name: dataset for name, dataset in named.items() if dataset}


def _training_settings(settings: dict[str, Any], testing: list) -> dict[str, Any]:
    """Return the settings, without the variables that only spell out a data set or testing."""
    tested = [value for _, value in walk(testing) if isinstance(value, str | list | dict)]

    def is_helper(value: Any) -> bool:
        return value in tested or any(p.keys() & {"data_root", "ann_file"} for p in parts(value))

    return {k: v for k, v in settings.items() if k in _SECTIONS or not is_helper(v)}


class Run:
    """A config under one seed.

    Args:
        seed: None leaves the config's own.

    Attributes:
        images: For each test set on disk, a digest of its labels; equal ones allow pairing.
        skipped: For each test set that is not on disk, what is missing.
    """

    def __init__(self, cfg: Config, seed: int | None, store: Store) -> None:
        self.cfg, self.store = copy.deepcopy(cfg), store
        self.seed = (cfg.get("randomness") or {}).get("seed") or 0 if seed is None else seed
        self.cfg.merge_from_dict({"randomness.seed": self.seed})
        # `mmdgcl continual` keys its stages itself, and knows best what it can reuse.
        self.reusable = "continual" not in cfg
        if not self.reusable:
            self.cfg.continual.seeds = [self.seed]
        self.images: dict[str, str] = {}
        self.skipped: dict[str, str] = {}
        self.key, job = self._keys()
        name = Path(cfg.filename).stem
        found = store.find(self.key) or adopt(self.cfg, store, name, self.key, job)
        self.folder = found or store.work_dir / f"{name}-{self.key}"
        if self.reusable and not self.folder.name.endswith(self.key):
            # An adopted run was split by a shuffle, and must not be tested on what it trained on.
            self.cfg.holdout = {"by": "shuffle", **(cfg.get("holdout") or {})}
        self.config = self.folder / f"{job}.py"
        self.log, self.result = (self.config.with_suffix(end) for end in (".log", ".json"))

    def _labels(self, dataset: dict) -> str | Exception:
        try:
            tasks.prepare(self.cfg.get("model"))
            whole = with_holdout(copy.deepcopy(dataset), self.cfg.get("holdout"))
            return self.store.labels(whole, self.cfg)
        except Exception as error:  # The job meets it too, and it ends only that run.
            return error

    def _files(self, settings: Any) -> list[str]:
        """The digests of the files that settings name, such as a backbone's."""
        named = (v for keys, v in walk(settings) if isinstance(v, str) and "ann_file" not in keys)
        return sorted(self.store.content(path) for path in named if os.path.isfile(path))

    def _keys(self) -> tuple[str, str]:
        """Return the key of training, and the name of the job that also tests."""
        cfg, settings = self.cfg, self.cfg.to_dict()
        testing = [settings.pop(key, None) for key in _TESTING]
        training, tested = _training_settings(settings, testing), {}
        read = old_data_of(cfg)
        if self.reusable:
            for loader in (cfg.train_dataloader, cfg.get("val_dataloader")):
                read += _datasets(loader).values()
            tested = _datasets(cfg.get("test_dataloader"))
        else:
            with suppress(InputError):
                domains = Plan.from_config(cfg).domains
                tested = {name: sets["val"] for name, sets in domains.items()}
                testing.append([str(self._labels(sets["train"])) for sets in domains.values()])
        for name, dataset in tested.items():
            found = self._labels(dataset)
            if isinstance(found, str | MissingDataError):
                (self.images if isinstance(found, str) else self.skipped)[name] = str(found)
        labels = [each if isinstance(each, str) else None for each in map(self._labels, read)]
        key = self.store.key(training, labels, self._files(training))
        return key, f"job-{digest([testing, self.images, self._files(testing)])[:10]}"

    def record(self) -> dict[str, Any]:
        """Return `scores` if it has finished, `error` if it failed, or nothing if it is to run."""
        return read_record(self.result)

    def prepare(self) -> None:
        """Write the job's config, and drop its earlier record."""
        self.cfg.work_dir = str(self.folder)
        self.result.unlink(missing_ok=True)
        with atomic_path(self.config) as partial:
            partial.write_text(self.cfg.pretty_text, encoding="utf-8")

    @contextmanager
    def started(self, via: Sequence[str], launcher: str) -> Iterator[subprocess.Popen | None]:
        """Yield the job's process, which is stopped on leaving; None if it has finished before.

        Raises:
            Busy: Another sweep is doing this run.
        """
        with self.store.lock(self.key):
            if self.reusable and "scores" in self.record():
                yield None
                return
            self.prepare()
            command = [*via, "sweep", str(self.config), "--job", "--launcher", launcher]
            with self.log.open("wb") as log:
                # In a session of its own, so that what `via` starts can be stopped with it.
                streams: Any = dict(stdin=subprocess.DEVNULL, stdout=log, stderr=log)
                job = subprocess.Popen(command, start_new_session=True, **streams)
            try:
                yield job
            finally:
                interrupted = job.poll() is None
                if interrupted:
                    _stop(job)
            if not (interrupted or self.result.is_file()):
                write_record(self.result, error=self._reason(job.returncode))

    def _reason(self, code: int) -> str:
        """The last error in the log, which comes before a launcher's own complaint."""
        found = map("".join, _ERROR_LINE.findall(self.log.read_text(errors="replace")))
        lines = [line for line in found if "ChildFailedError" not in line]
        return lines[-1][:300] if lines else f"ended with status {code}"


def _stop(job: subprocess.Popen) -> None:
    if os.name != "posix":
        return job.terminate()
    with suppress(ProcessLookupError):
        try:
            os.killpg(job.pid, signal.SIGTERM)
            job.wait(_GRACE_SECONDS)
        except (subprocess.TimeoutExpired, KeyboardInterrupt):
            os.killpg(job.pid, signal.SIGKILL)
