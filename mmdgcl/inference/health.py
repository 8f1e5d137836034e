"""The health of live cameras over a run. It needs no model."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from mmdgcl.errors import InputError
from mmdgcl.io.media.addresses import Camera
from mmdgcl.io.records import printable

if TYPE_CHECKING:
    from mmdgcl.inference.results import CameraResult
    from mmdgcl.io.media.live import LiveFrame


class CameraHealth:
    """Follows the status of cameras.

    Args:
        cameras: Those that are watched.
        tell: Is given a line of text whenever a camera's state changes.

    Attributes:
        states: Each camera's last status, with its cause; empty before its first observation.
    """

    def __init__(self, cameras: Sequence[Camera], tell: Callable[[str], None]) -> None:
        self.states = dict.fromkeys(cameras, "")
        self._tell = tell
        self._unseen = set(cameras)
        self._misconfigured: set[Camera] = set()
        self._observations = 0
        self._skipped: Counter[tuple[str, str]] = Counter()

    def add(self, seen: CameraResult | LiveFrame) -> None:
        """Take one observation.

        Raises:
            InputError: Every camera is set up wrongly, so there is nothing to wait for.
        """
        state = seen.status + (f": {seen.problem}" if seen.problem else "")
        news = printable(f"{seen.camera.name}: {state}")
        self._observations += 1
        if getattr(seen, "counted", seen.image) is None:
            self._skipped[seen.camera.name, seen.status] += 1
        if seen.lasting:
            self._misconfigured.add(seen.camera)
        elif seen.image is not None:
            self._unseen.discard(seen.camera)
            self._misconfigured.discard(seen.camera)
        if len(self._misconfigured & self._unseen) == len(self.states):
            raise InputError(news)
        if state != self.states[seen.camera]:
            self.states[seen.camera] = state
            self._tell(f"{seen.clock:%Y-%m-%d %H:%M:%S} {news}")

    def summary(self) -> str:
        """Return one line, such as `Skipped 3 of 60 observations: 3 offline (north)`."""
        reasons = "; ".join(f"{n} {status} ({name})" for (name, status), n in self._skipped.items())
        total = f"Skipped {self._skipped.total()} of {self._observations} observations"
        return f"{total}{': ' * bool(reasons)}{reasons}."

    def check(self) -> None:
        """Raise `InputError` if a camera never gave a frame, or is still set up wrongly."""
        if failed := sorted(camera.name for camera in self._unseen | self._misconfigured):
            raise InputError(f"no usable frames from {', '.join(failed)}; see the lines above")
