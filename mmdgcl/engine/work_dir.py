"""A run's folder: who may write there, what can be resumed, and what must be kept."""

import itertools
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from mmdgcl.errors import InputError

METRICS = "metrics.json"
LAST_CHECKPOINT = "last_checkpoint"
# A killed run's loader workers share its lock, and notice within five seconds.
_LOCK_WAIT_SECONDS = 8


@contextmanager
def claimed(work_dir: str) -> Iterator[None]:
    """Keep a second job from training into the same folder."""
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(Path(work_dir, ".lock"), timeout=_LOCK_WAIT_SECONDS))
        except Timeout:
            raise InputError(
                f"Another job is training in {work_dir}; give this one its own --work-dir."
            ) from None
        except NotImplementedError:  # Some clusters' file systems have no locks.
            pass
        yield


def last_checkpoint(work_dir: str | Path) -> Path | None:
    """Return the checkpoint that `--resume` continues from."""
    marker = Path(work_dir, LAST_CHECKPOINT)
    recorded = Path(marker.read_text().strip() if marker.is_file() else "")
    # The folder may have been moved or copied.
    for path in (Path(work_dir, recorded.name), recorded):
        if path.is_file():
            return path
    # MMEngine writes the marker in place, so a kill or a full disk can leave it empty.
    steps = {
        int(found[1]): path
        for path in Path(work_dir).glob("*.pth")
        if (found := re.fullmatch(r"(?:epoch|iter)_(\d+)\.pth", path.name))
    }
    return steps[max(steps)] if steps else None


def set_aside(paths: Iterable[Path], folder: Path) -> Path:
    """Move files into a new folder that is named `folder` or much like it."""
    names = itertools.chain([folder], (Path(f"{folder}_{n}") for n in itertools.count(2)))
    aside = next(name for name in names if not name.exists())
    aside.mkdir()
    for path in paths:
        shutil.move(path, aside)
    return aside
