"""Writing files without losing work.

`atomic_path` is for a run's own state, which is meant to be replaced. `Output` is for results that
users keep, and holds the one rule for them: nothing that a user changed, or that came from another
input, is replaced.
"""

import hashlib
import itertools
import json
import logging
import os
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path

from mmdgcl.io.digests import file_digest

PARTIAL_PREFIX = ".partial-"
LEDGER_NAME = ".mmdgcl-outputs"
LEDGER_VERSION = 1
# File systems allow 255; this leaves room for a number.
_NAME_BYTES = 248
_INTERRUPTED = " (interrupted)"


def fit_name(name: str, limit: int = _NAME_BYTES) -> str:
    """Shorten a file name that is too long, keeping its start, its end and its uniqueness.

    Args:
        name: One part of a path.
        limit: The most bytes that it may have.

    Returns:
        `name`, or `name` with a hash in place of its middle.
    """
    encoded = os.fsencode(name)
    if len(encoded) <= limit:
        return name
    start, end = (part.decode(errors="ignore") for part in (encoded[: limit - 60], encoded[-48:]))
    return f"{start}~{hashlib.sha256(encoded).hexdigest()[:10]}~{end}"


@contextmanager
def atomic_path(path: str | os.PathLike[str], private: bool = False) -> Iterator[Path]:
    """Replace a file in one step, so that a crash or a full disk leaves the old one whole.

    Args:
        path: The file. Its folder is made if need be.
        private: Let only its owner read it.

    Yields:
        A temporary path with the same suffix, which replaces `path` if the block succeeds.
    """
    with partial_path(Path(path), private) as partial:
        yield partial
        _sync(partial)
        partial.replace(path)


class Output:
    """A result file, which replaces nothing but an unchanged result of the same input.

    Any other file at its path stays: the result goes beside it, as `NAME-2.EXT`, with a warning in
    the log. A hidden file in each folder records what was written there, and from what.

    Args:
        path: Where the result should go. An over-long name is shortened.
        origin: Any text that identifies the input, such as a digest of its content.
        private: Let only its owner read it.
        growing: The file is of use even if it is unfinished, so keep it when the work is
            interrupted. It then never replaces a finished result.

    Attributes:
        path: After `writing`, where the result went.

    Example:
        >>> output = Output("outputs/a.csv", origin=file_digest("a.jpg"))
        >>> with output.writing() as partial:
        ...     partial.write_text("x,y")
        >>> output.path
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        origin: str,
        private: bool = False,
        growing: bool = False,
    ) -> None:
        self.path = self._wanted = Path(path).with_name(fit_name(Path(path).name))
        # Hashed, since it may hold a private path.
        self._origin = hashlib.sha256(origin.encode(errors="replace")).hexdigest()[:16]
        self._private, self._growing = private, growing

    def is_free(self) -> bool:
        """Return whether the result would now go to the very path that was asked for."""
        return not os.path.lexists(self._wanted) or self._may_replace(self._wanted, self._origin)

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """Write the result in one step, as `atomic_path` does.

        Yields:
            A temporary path with the same suffix. Close the file before the block ends.
        """
        with partial_path(self._wanted, self._private) as partial:
            try:
                yield partial
            except BaseException as error:
                # A closed pipe is no fault of this file; other OSErrors may be.
                broken = isinstance(error, OSError) and not isinstance(error, BrokenPipeError)
                if self._growing and not broken and partial.exists() and partial.stat().st_size:
                    self._commit(partial, self._origin + _INTERRUPTED)
                raise
            self._commit(partial, self._origin)

    def _may_replace(self, path: Path, origin: str) -> bool:
        made_from, digest = _ledger(path.parent.absolute()).entry(path.name)
        ours = made_from in (origin, origin + _INTERRUPTED)
        return ours and path.is_file() and file_digest(path) == digest

    def _commit(self, partial: Path, origin: str) -> None:
        _sync(partial)
        wanted, digest = self._wanted, file_digest(partial)
        ledger = _ledger(wanted.parent.absolute())
        for number in itertools.count(1):
            path = wanted.with_stem(f"{wanted.stem}-{number}") if number > 1 else wanted
            try:
                path.touch(exist_ok=False)  # Takes the name before another process can.
                break
            except FileExistsError:
                unrecorded = ledger.entry(path.name)[0] is None and path.is_file()
                if self._may_replace(path, origin) or (unrecorded and file_digest(path) == digest):
                    break
        partial.replace(path)
        ledger.record(path.name, origin, digest)
        self.path = path
        if path != wanted:
            logging.getLogger(__name__).warning(
                "%r was edited or is another run's, and is kept; the new result is %r",
                str(wanted),
                path.name,
            )


class _Ledger:
    """A folder's record of outputs: JSON lines, only ever appended, so processes can share it."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / LEDGER_NAME
        self._entries: dict[str, tuple[str, str]] = {}
        self._read, self._last_line = 0, b""
        self._lock = threading.Lock()

    def entry(self, name: str) -> tuple[str | None, str | None]:
        with self._lock:
            try:
                self._catch_up()
            except OSError:
                self._entries, self._read, self._last_line = {}, 0, b""
            return self._entries.get(name, (None, None))

    def record(self, name: str, origin: str, digest: str) -> None:
        if self.entry(name) != (origin, digest):
            line = {"version": LEDGER_VERSION, "name": name, "origin": origin, "sha256": digest}
            # Without its record a file is only never replaced, so another user's ledger is no bar.
            with suppress(PermissionError), open(self._path, "ab") as file:
                file.write(json.dumps(line).encode() + b"\n")

    def _catch_up(self) -> None:
        with open(self._path, "rb") as file:
            file.seek(self._read - len(self._last_line))
            if file.read(len(self._last_line)) != self._last_line:  # The folder was made anew.
                self._entries, self._read, self._last_line = {}, file.seek(0), b""
            for line in file:
                if not line.endswith(b"\n"):
                    break
                self._read, self._last_line = self._read + len(line), line
                with suppress(ValueError, KeyError, TypeError):
                    if (entry := json.loads(line))["version"] == LEDGER_VERSION:
                        self._entries[entry["name"]] = entry["origin"], entry["sha256"]


_ledger = lru_cache(maxsize=16)(_Ledger)


@contextmanager
def partial_path(target: Path, private: bool = False) -> Iterator[Path]:
    """Yield a hidden path beside `target`, with its suffix, which is gone when the block ends.

    Args:
        target: The file that it may become. An OSError names this, and its folder is made.
        private: Let only its owner read it.
    """
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f"{PARTIAL_PREFIX}{uuid.uuid4().hex[:12]}{target.suffix[:32]}")
    try:
        if private:
            partial.touch(0o600)
        yield partial
    except OSError as error:
        # A failed write names no file, and a failed open one that the user never heard of.
        if error.errno and str(error.filename or partial) == str(partial):
            error.filename = str(target)
        raise
    finally:
        if os.path.exists(partial):
            partial.unlink()


def _sync(path: Path) -> None:
    """Flush a file to disk; without this, a power cut can leave the new name on an empty file."""
    with open(path, "r+b") as file:
        os.fsync(file.fileno())
