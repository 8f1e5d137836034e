"""What every inferencer's results share, and the records that are made from them.

A record is a result as JSON data. The commands, Python and the HTTP API all take it from here.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Generic, TypeVar

import numpy as np

from mmdgcl.io.media.addresses import Camera
from mmdgcl.io.media.frame_status import OK
from mmdgcl.io.zones import View
from mmdgcl.structures import ZoneMasks

Record = dict[str, Any]

WHOLE_VIEW = "(whole view)"


@dataclass(eq=False, kw_only=True)
class Result(ABC):
    """The result for one photo or frame.

    Attributes:
        path: The input's path, or a camera's scheme and host. None for an array or bytes.
        frame: Its number in a video, from 0. None for a photo.
        time: Seconds since the video's first frame. None for a photo.
        status: "ok", or why the picture may not show the scene, such as "blank" or "frozen".
        size_hw: The height and width of the upright image.
    """

    path: str | None
    frame: int | None
    time: float | None
    status: str
    size_hw: tuple[int, int]
    masks: ZoneMasks | None = field(default=None, repr=False)

    @property
    def view(self) -> View | None:
        """The zones, lines and excluded areas that were applied, in this picture's pixels."""
        return self.masks.view if self.masks else None

    def record(self) -> Record:
        """Return the result as JSON data, as the command prints it with `--json`."""
        when = {} if self.time is None else {"frame": self.frame, "time": round(self.time, 3)}
        return {"path": self.path, **when}

    @abstractmethod
    def draw(self, image: np.ndarray, extras: Collection[str] = ()) -> np.ndarray:
        """Return a copy of the RGB image that was analysed, with the result drawn on it.

        Args:
            image: The upright photo or frame.
            extras: What else to draw; a counter knows "points".
        """

    def text(self, kind: str, header: bool) -> Iterable[str]:
        """Return this result's lines of a text file, such as "points", with or without a header."""
        raise ValueError(f"a {type(self).__name__} has no {kind}")

    def _captioned(self, picture: np.ndarray, text: str) -> np.ndarray:
        from mmdgcl.visualization.caption import draw_caption

        return draw_caption(picture, text + ("" if self.status == OK else f" ({self.status})"))


R = TypeVar("R", bound=Result)


@dataclass(eq=False)
class CameraResult(Generic[R]):
    """One observation of a live camera.

    Attributes:
        camera: Has the camera's `name`.
        clock: When the frame arrived, by this computer's clock.
        status: "ok", "frozen", "blank", "undecodable", "offline", "wrong-shape" and so on.
        counted: The inferencer's result. None unless the frame shows the scene.
        image: The RGB frame, if one arrived.
        problem: Why there is no result, in words.
        lasting: Whether the problem is a wrong setting, which waiting will not fix.
    """

    camera: Camera
    clock: datetime
    status: str
    counted: R | None = None
    image: np.ndarray | None = field(default=None, repr=False)
    problem: str | None = None
    lasting: bool = False
    empty: Record = field(default_factory=dict, repr=False)  # stands for a missing result

    def record(self, **options: Any) -> Record:
        """Return the observation as JSON data.

        Args:
            **options: Those of the result's own `record`.

        Returns:
            The object that the command prints with `--json`. Without a result, its numbers are
            None.
        """
        clock = self.clock.isoformat(timespec="milliseconds")
        if self.counted is None:
            found = self.empty | {key: None for key, wanted in options.items() if wanted}
        else:
            found = self.counted.record(**options)
        about = {"path": self.camera.shown, "camera": self.camera.name, "clock": clock}
        return about | found | {"status": self.status}


def short(number: float | None) -> float | None:
    """Return a number with the seven digits that float32 holds."""
    return None if number is None else float(f"{number:.7g}")


def zone_records(view: View | None, zones: dict[str, Any], keys: Iterable[str]) -> Record:
    """Return the part of a record that says whose zones were applied, and what is in each."""
    if view is None:
        return {}

    def value(name: str, key: str) -> Any:
        found = getattr(zones.get(name), key, None)
        return short(found) if isinstance(found, float) else found

    each = {name: {key: value(name, key) for key in keys} for name in view.zones}
    return {"view": view.name, "zones": each}


def zone_rows(record: Record) -> list[Record]:
    """Return a record as flat rows: one for the whole view, and one for each zone."""
    in_zones = [record | {"zone": name} | zone for name, zone in record.get("zones", {}).items()]
    return [record | {"zone": WHOLE_VIEW}, *in_zones]
