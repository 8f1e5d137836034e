"""Fine-tuning in a process of its own, and the record of which weights are in use."""

import json
import multiprocessing
import os
import signal
import sys
import tempfile
import threading
from collections import Counter
from contextlib import redirect_stdout, suppress
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from mmdgcl import apis
from mmdgcl.errors import InputError
from mmdgcl.io.atomic import atomic_path
from mmdgcl.io.labels.matching import name_key
from mmdgcl.io.typed_json import decode, read_text
from mmdgcl.io.zones import View, write_zones
from mmdgcl.serve.labelling import Kept
from mmdgcl.serve.settings import Settings
from mmdgcl.serve.zoning import Zoning

Labels = Literal["heads", "counts"]

# A camera needs so many frames: with heads, one to train on and one to score.
MIN_FRAMES = {"heads": 2, "counts": 3}


class _Adopted(Struct):
    version: int
    base: str | None  # the weights that the server was started with
    files: list[Annotated[str, Meta(pattern=r"^[\w.-]+$")]]  # the last one is in use


class Adoptions:
    """`weights/adopted.json`: the weights that were adopted in turn, so that one can go back.

    They are set aside while the server is started with other `--weights` than they came from.
    """

    def __init__(self, settings: Settings) -> None:
        self.folder, self.files = settings.folder / "weights", []
        base = settings.counter.get("weights")
        self._base = os.path.abspath(base) if base and os.path.exists(base) else base
        if (path := self.folder / "adopted.json").exists():
            stored = decode(read_text(path), _Adopted, path, "`version`, `base` and `files`")
            if stored.version != 1:
                raise InputError(f"{path}: has format version {stored.version}; upgrade mmdgcl")
            if stored.base == self._base:
                self.files = [name for name in stored.files if (self.folder / name).exists()]

    def save(self, files: list[str]) -> None:
        """Store the names of the adopted files."""
        with atomic_path(self.folder / "adopted.json") as partial:
            partial.write_text(json.dumps({"version": 1, "base": self._base, "files": files}))
        self.files = files


@dataclass(frozen=True)
class Progress:
    """How far a fine-tune is. `scores` are `CameraScore`s, as `finetune --json` prints them."""

    state: Literal["idle", "running", "done", "failed"] = "idle"
    stage: str = ""
    share: float = 0.0
    weights: Path | None = None
    applied: bool = False
    scores: list[dict[str, Any]] = field(default_factory=list)


def usable(frames: list[Kept], labels: Labels) -> list[Kept]:
    """Return the frames that have such labels; none unless some camera has enough."""
    found = [f for f in frames if (f.corrected if labels == "heads" else f.true_count is not None)]
    most = max(Counter(frame.camera for frame in found).values(), default=0)
    return found if most >= MIN_FRAMES[labels] else []


class Tuning:
    """Runs one fine-tune at a time.

    Each starts from the server's own weights, not from adopted ones. Those have seen the frames,
    so the error that is measured on them would be too low.

    Attributes:
        progress: Of the running or the last one.
    """

    def __init__(self, settings: Settings, folder: Path) -> None:
        self.progress = Progress()
        self._settings, self._folder = settings, folder
        self._process: Any = None
        self._lock = threading.Lock()

    def start(self, folder: Path, frames: list[Kept], labels: Labels, zoning: Zoning) -> None:
        """Begin to learn from the `labels` of the `frames` under `folder`.

        Raises:
            InputError: One is running, or there are too few labels.
        """
        if not (frames := usable(frames, labels)):
            raise InputError(f"label {MIN_FRAMES[labels]} or more frames of one camera first")
        given = {
            "folder": folder,
            "out": self._folder / f"site-{datetime.now():%Y%m%d-%H%M%S}.safetensors",
            "options": self._settings.finetune,
            **{key: self._settings.counter.get(key) for key in ("weights", "size_range")},
        }
        if labels == "counts":
            given["counts"] = {frame.path.relative_to(folder): frame.true_count for frame in frames}
        else:
            given["labels"] = "**/*.json"  # A table of counts would be taken in their place.
        views = {
            name_key(name): replace(zoning.of(name) or View(folder, (1, 1)), name=name)
            for name in {frame.camera for frame in frames}
        }
        with self._lock:
            if self.progress.state == "running":
                raise InputError("a fine-tune is running; wait for it, or cancel it")
            context = multiprocessing.get_context("spawn")
            news, sender = context.Pipe(duplex=False)
            self._process = context.Process(target=_work, args=(sender, given, [*views.values()]))
            self._process.start()
            sender.close()
            self.progress = Progress("running", "Starting")
            threading.Thread(target=self._follow, args=(news, self._process), daemon=True).start()

    def cancel(self) -> None:
        """Stop a running fine-tune, or put away the last one's result."""
        with self._lock:
            process, self._process, self.progress = self._process, None, Progress()
        if process:
            process.terminate()
            process.join(10)
            process.kill()

    def _follow(self, news: Connection, process: Any) -> None:
        progress = Progress("running")
        with news:
            while progress.state == "running":
                try:
                    progress = news.recv()
                except (EOFError, OSError):
                    progress = Progress("failed", "It ended early; see the server's log.")
                with self._lock:
                    if self._process is process:
                        self.progress = progress
        process.join()


def _work(news: Connection, given: dict[str, Any], views: list[View]) -> None:
    # As an interrupt, so that the unfinished files are removed.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if hasattr(os, "nice"):
        os.nice(5)  # The cameras come first.

    def report(stage: str, share: float) -> None:
        news.send(Progress("running", stage, share))

    # The pipe breaks if the server was killed, which ends the work too.
    with suppress(KeyboardInterrupt, BrokenPipeError), redirect_stdout(sys.stderr):
        try:
            with tempfile.TemporaryDirectory() as work:
                write_zones(zones := Path(work, "zones.json"), views)
                result = apis.finetune_counter(**given, zones=zones, progress=report)
        except (InputError, OSError) as error:
            news.send(Progress("failed", str(error)))
        else:
            scores = [asdict(s) | {"name": s.name, "verdict": s.verdict} for s in result.scores]
            news.send(Progress("done", "", 1.0, result.weights, result.applied, scores))
