"""Following people through videos and live cameras, and counting them at lines and in zones."""

import io
import math
from collections.abc import Collection, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime
from typing import Any

import numpy as np

from mmdgcl.errors import InputError
from mmdgcl.inference.base import Failure, MediaInferencer, SourceState, ZonesArgument
from mmdgcl.inference.detect import DetectInferencer
from mmdgcl.inference.detecting_engine import PathArgument
from mmdgcl.inference.results import CameraResult, Record, Result
from mmdgcl.inference.tracking import Crossing, Tracking, Visit
from mmdgcl.io.lines import checked_line, require_on_picture
from mmdgcl.io.media.addresses import Camera
from mmdgcl.io.media.frame_status import OK
from mmdgcl.io.media.sequences import as_sequences
from mmdgcl.io.media.sources import Frame, Source
from mmdgcl.io.records import Format, RecordWriter
from mmdgcl.io.zones import View

SLOW = "slow"
_VISIT_COLUMNS = dict.fromkeys(("zone", "track", "entered", "left", "seconds"), "")


@dataclass(eq=False, kw_only=True)
class TrackResult(Result):
    """The tracked people in one frame, and what has been counted up to it.

    It also has the attributes of `Result`. For a live camera, `frame` and `time` count from its
    first frame. The status "slow" says that frames come too slowly to follow people.

    Attributes:
        ids: (N,) identities, from 1. Each lasts only while its person is in view.
        xyxy: (N, 4) bounding boxes, in pixels of the upright image.
        scores: (N,) the detector's scores.
        crossings: Those that were counted at this frame, a moment after they happened.
        visits: The visits to zones of the people whose tracks ended at this frame.
        totals: Up to this frame: `lines[name]["in"]` and `["out"]`, the dwell times in `zones`,
            `seconds`, `missed_seconds`, `complete` and `tracks`.
        lines: The two ends of each line, in this picture's pixels.
    """

    ids: np.ndarray
    xyxy: np.ndarray
    scores: np.ndarray
    crossings: list[Crossing]
    visits: list[Visit]
    totals: dict[str, Any]
    lines: dict[str, np.ndarray]
    _course: "_Course" = field(repr=False)

    def record(self) -> Record:
        """Return the result as JSON data.

        Returns:
            An object whose `crossings` are what `mmdgcl track --json` prints.
        """
        view = {"view": self.view.name} if self.view else {}
        crossings = [asdict(one) | self._when(one.time) | view for one in self.crossings]
        record = super().record() | {"count": len(self.ids), "status": self.status}
        return record | view | {"crossings": crossings, "totals": self.totals}

    def draw(self, image: np.ndarray, extras: Collection[str] = ()) -> np.ndarray:
        """Draw the result, as `--overlay` does.

        Args:
            image: The upright RGB photo or frame that was analysed.
            extras: Not used.

        Returns:
            A copy of the image with each person's box and id, the zones, and each line's totals.
        """
        from mmdgcl.visualization.boxes import draw_boxes
        from mmdgcl.visualization.zones import draw_lines, draw_zones

        if self.view:
            visits = {
                name: f"{zone['visits']} visits" for name, zone in self.totals["zones"].items()
            }
            image = draw_zones(image, self.view, visits)
        ids = self.ids.tolist()
        picture = draw_boxes(image, self.xyxy, list(map(str, ids)), ids)
        texts = {k: f"in {n['in']}, out {n['out']}" for k, n in self.totals["lines"].items()}
        return self._captioned(draw_lines(picture, self.lines, texts), f"In view: {len(ids)}")

    def text(self, kind: str, header: bool) -> Iterator[str]:
        """Yield this frame's lines of a "mot" file (MOTChallenge), or of a CSV of "visits"."""
        if kind == "mot":
            frame = (self.frame or 0) + 1
            for track, (x0, y0, x1, y1), score in zip(
                self.ids, self.xyxy, self.scores, strict=True
            ):
                box = f"{x0:.2f},{y0:.2f},{x1 - x0:.2f},{y1 - y0:.2f}"
                yield f"{frame},{track},{box},{score:.3f},-1,-1,-1\n"
            return
        writer = RecordWriter(table := io.StringIO(), "csv", _VISIT_COLUMNS)
        for visit in map(asdict, self.visits):
            writer.write({k: round(v, 3) if isinstance(v, float) else v for k, v in visit.items()})
        yield from table.getvalue().splitlines(keepends=True)[not header :]

    def _when(self, time: float) -> Record:
        if not self._course.live:
            return {"time": round(time, 3)}
        clock = datetime.fromtimestamp(self._course.start + time).astimezone()
        return {"time": round(time, 3), "clock": clock.isoformat(timespec="milliseconds")}

    def _finished(self) -> "TrackResult":
        tracking = self._course.tracking
        tracking.finish()
        crossings, visits = tracking.take()
        crossings, visits = self.crossings + crossings, self.visits + visits
        return replace(self, crossings=crossings, visits=visits, totals=tracking.totals())


@dataclass
class _Course:
    """One source's tracking, and the first frame, from which its clock and its pixels count."""

    tracking: Tracking
    live: bool
    start: float
    size_hw: tuple[int, int]
    frames: int = 0


class TrackInferencer(MediaInferencer[TrackResult]):
    """Follows people, and counts those who cross a line or stay in a zone.

    People are where their feet are. Across a line that runs down the picture, from its first
    point to its second, "in" is from left to right; across one that runs to the right, upward.

    Args:
        weights: A detector's, as for `DetectInferencer`; by default the bundled detector.
        config: Its config, for a checkpoint that does not describe its model.
        lines: Each line's name and (x1, y1, x2, y2) in pixels. They apply to every input.
        zones: As for `CountInferencer`. A zones file may hold lines too.
        fps: Take the photos of each folder, and arrays, as a video with this frame rate.
        **detector: Other arguments of `DetectInferencer`, such as `min_score` and `device`.

    Raises:
        InputError: The weights or zones cannot be read, or a line or setting is malformed.

    Example:
        >>> tracker = TrackInferencer(lines={"door": (384, 0, 384, 576)})
        >>> tracker("clip.mp4")[-1].totals["lines"]["door"]
    """

    def __init__(
        self,
        weights: PathArgument = None,
        config: PathArgument = None,
        *,
        lines: Mapping[str, Any] | None = None,
        zones: ZonesArgument = None,
        fps: float | None = None,
        **detector: Any,
    ) -> None:
        if fps is not None and not 0 < fps < math.inf:
            raise InputError(f"--fps is {fps:g}; give the frames in a second, such as 7")
        self.lines = {name: checked_line(name, ends) for name, ends in (lines or {}).items()}
        self.fps = fps
        self.detector = DetectInferencer(weights, config, all_boxes=True, **detector)
        super().__init__(self.detector.engine.device, zones)

    def results(
        self, sources: Iterable[Source], every: int | str = 1, camera: str | None = None
    ) -> Generator[tuple[Frame, TrackResult] | Failure, None, None]:
        """Yield as `MediaInferencer.results` does. Every track ends at a source's last frame."""
        held = None  # until it is known whether it is the last
        with closing(super().results(sources, every, camera)) as items:
            for item in items:
                if held:
                    goes_on = isinstance(item, tuple) and item[0].source is held[0].source
                    yield held if goes_on else (held[0], held[1]._finished())
                held = item if isinstance(item, tuple) else None
                if isinstance(item, Failure):
                    yield item
        if held:
            yield held[0], held[1]._finished()

    def watch(
        self,
        cameras: str | Sequence[str] | Sequence[Camera],
        every: float = 0.1,
        duration: float | None = None,
    ) -> Generator[CameraResult[TrackResult], None, None]:
        """Track people on live cameras.

        Args:
            cameras: Each is `[NAME=]ADDRESS` or `[NAME=]webcam:N`.
            every: Seconds between two observations of one camera.
            duration: Seconds after which to stop; by default never. A last observation of each
                camera then ends its tracks.

        Yields:
            A `CameraResult` for each observation.

        Raises:
            InputError: An address is malformed, or the zones do not name a camera.
        """
        last = {}
        with closing(super().watch(cameras, every, duration)) as watched:
            for seen in watched:
                if seen.counted:
                    last[seen.camera] = seen, seen.counted
                yield seen
        for seen, result in last.values():
            nobody = {key: getattr(result, key)[:0] for key in ("ids", "xyxy", "scores")}
            yield replace(
                seen, counted=replace(result, crossings=[], visits=[], **nobody)._finished()
            )

    def _frames(
        self, sources: Iterable[Source], every: int | str
    ) -> Generator[Frame | InputError, None, None]:
        return as_sequences(super()._frames(sources, every), self.fps, every)

    def _run(self, images: Sequence[np.ndarray]) -> Sequence[Any]:
        return self.detector._run(images)

    def _result(self, output: Any, state: SourceState, **about: Any) -> TrackResult:
        found = self.detector._result(output, state, **about)
        drawn = found.view.lines if found.view else {}
        if state.own is None:
            if shared := self.lines.keys() & drawn.keys():
                raise InputError(f"its zones have a line {min(shared)!r} too; rename one")
            for name, line in (self.lines | drawn).items():
                require_on_picture(name, line, found.size_hw)
            tracking = Tracking(found.path or "frames", found.min_score)
            live = found.time is None
            state.own = _Course(tracking, live, state.clock if live else 0.0, found.size_hw)
        course, time = state.own, state.clock - state.own.start
        # A camera may change its resolution when it reconnects.
        scale = np.divide(found.size_hw, course.size_hw)[::-1]
        lines = {name: line * scale for name, line in self.lines.items()} | drawn
        ids = course.tracking.update(
            found.xyxy, found.scores, time, found.size_hw, lines, state.masks
        )
        crossings, visits = course.tracking.take()
        about |= {"frame": course.frames, "time": time} if course.live else {}
        about["status"] = SLOW if course.tracking.slow and found.status == OK else found.status
        course.frames += 1
        return TrackResult(
            ids=ids[ids > 0],
            xyxy=found.xyxy[ids > 0],
            scores=found.scores[ids > 0],
            crossings=crossings,
            visits=visits,
            totals=course.tracking.totals(),
            lines=lines,
            _course=course,
            **about,
        )

    def empty_record(self, view: View | None) -> Record:
        return {"count": None, "status": None, "crossings": [], "totals": None}

    def columns(self, format: Format) -> dict[str, str]:
        """Return the columns of `rows`, as `RecordWriter` takes them."""
        columns = {"time": ".2f", "line": "<12", "direction": "<9", "track": "d"}
        return columns | ({"view": ""} if self.zones and format == "csv" else {})

    def rows(self, record: Record, format: Format) -> list[Record]:
        """Return a row for each of a record's crossings, with the frame that counted it."""
        source = {key: record[key] for key in ("path", "camera", "frame") if key in record}
        return [source | crossing for crossing in record["crossings"]]
