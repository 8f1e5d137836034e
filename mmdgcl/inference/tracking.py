"""Following the people of one video or camera: identities, line crossings and dwell time.

It takes bounding boxes, so it needs no model. The tracker is ByteTrack (Zhang et al., ECCV 2022).
"""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from supervision import Detections
from trackers import BIoU, ByteTrackTracker

from mmdgcl.functional.crossings import IN, Passage, feet, leave, step
from mmdgcl.structures import ZoneMasks

# Someone who walks at 1.4 m/s moves their own width in this time, and their boxes cease to overlap.
MAX_GAP_SECONDS = 0.4
# An identity outlasts an occlusion this long.
LOST_SECONDS = 2.0
# Totals are incomplete once a larger part of the time could not be tracked.
MAX_MISSED_SHARE = 0.02
# Boxes down to this part of the threshold continue a track, but start none.
_LOW_SCORE = 0.5
# Boxes grow by this part of their size before they are matched, for low frame rates.
_BUFFER = 0.3
# It sets the Kalman filter's noise per second; each frame is taken at its own time.
_KALMAN_RATE = 5
# A sped-up video has short gaps, but most of its boxes match none before them.
_MAX_UNMATCHED, _MIN_BOXES, _MEMORY = 0.3, 20, 0.97

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Crossing:
    """One person's crossing of one line.

    Attributes:
        line: The line's name.
        direction: "in" or "out".
        time: When their feet passed it, in seconds since the first frame.
        track: The person's id.
    """

    line: str
    direction: str
    time: float
    track: int


@dataclass(frozen=True)
class Visit:
    """One person's time in one zone.

    Attributes:
        zone: The zone's name.
        track: The person's id.
        entered: When they were first seen in it, in seconds since the first frame.
        left: When they were last seen in it.
        seconds: Their dwell time, which leaves out any time that they spent outside in between.
    """

    zone: str
    track: int
    entered: float
    left: float
    seconds: float


@dataclass
class _Person:
    seen: float
    passages: dict[str, Passage] = field(default_factory=dict)
    visits: dict[str, Visit] = field(default_factory=dict)
    inside: frozenset[str] = frozenset()


class Tracking:
    """The state of one video or camera. Call `update` for each frame, and then `finish`.

    Args:
        name: The source, for messages.
        min_score: The score from which a box may start a track.

    Attributes:
        slow: Whether frames now come too slowly to follow people.
    """

    def __init__(self, name: str, min_score: float) -> None:
        self._name, self._min_score = name, min_score
        self._tracker = ByteTrackTracker(
            lost_track_buffer=round(30 * LOST_SECONDS),
            frame_rate=_KALMAN_RATE,
            track_activation_threshold=min_score,
            high_conf_det_threshold=min_score,
            iou=BIoU(_BUFFER),
        )
        self._people: dict[int, _Person] = {}
        self._lines: dict[str, dict[str, int]] = {}
        self._zones: dict[str, tuple[int, float, float]] = {}  # visits, their sum, the longest
        self._crossings: list[Crossing] = []
        self._visits: list[Visit] = []
        self._time: float | None = None
        self._tracks, self._missed, self._warned, self.slow = 0, 0.0, False, False
        self._gap = self._boxes = self._unmatched = 0.0  # running means and sums

    def update(
        self,
        xyxy: np.ndarray,
        scores: np.ndarray,
        time: float,
        size_hw: tuple[int, int],
        lines: Mapping[str, np.ndarray],
        masks: ZoneMasks | None = None,
    ) -> np.ndarray:
        """Take one frame's detections.

        Args:
            xyxy: (N, 4) bounding boxes. Give those with low scores too.
            scores: Their scores.
            time: Seconds since the first frame.
            size_hw: The frame's height and width.
            lines: The two ends of each line.
            masks: The zones.

        Returns:
            The id of each box, from 1; or 0 if it belongs to no track.
        """
        time = time if self._time is None else max(time, self._time + 1e-3)
        (usable,) = np.nonzero(scores >= _LOW_SCORE * self._min_score)
        given = Detections(xyxy[usable], confidence=scores[usable], data={"row": usable})
        found: Any = self._tracker.update(given, timestamp=time)
        ids = np.zeros(len(xyxy), int)
        ids[found.data.get("row", [])] = found.tracker_id + 1
        self._keep_pace(time, ids[scores >= self._min_score])

        for track in [
            k for k, one in self._people.items() if time - one.seen > LOST_SECONDS + 0.01
        ]:
            self._forget(track)
        points = feet(xyxy, size_hw)
        inside = masks.contains(points) if masks else {}
        self._lines = {name: {"in": 0, "out": 0} for name in lines} | self._lines
        self._zones = dict.fromkeys(inside, (0, 0.0, 0.0)) | self._zones
        for row in np.flatnonzero(ids):
            track, height = int(ids[row]), float(xyxy[row, 3] - xyxy[row, 1])
            self._tracks = max(self._tracks, track)
            person = self._people.setdefault(track, _Person(time))
            for name, line in lines.items():
                before = person.passages.get(name, Passage())
                after, crossing = step(before, line, points[row].tolist(), height, time)
                person.passages[name] = after
                self._count(name, crossing, track)
            _stay(person, track, frozenset(k for k, flags in inside.items() if flags[row]), time)
        return ids

    def finish(self) -> None:
        """End every track, at the end of the source."""
        for track in list(self._people):
            self._forget(track)
        self._warn()

    def take(self) -> tuple[list[Crossing], list[Visit]]:
        """Return the crossings counted, and the visits ended, since the last call."""
        news = sorted(self._crossings, key=lambda crossing: crossing.time), self._visits
        self._crossings, self._visits = [], []
        return news

    def totals(self) -> dict[str, Any]:
        """Return the totals so far, as JSON data. Visits that have not ended are included."""
        zones = dict(self._zones)
        for person in self._people.values():
            for name, visit in person.visits.items():
                zones[name] = _with_visit(zones[name], visit)
        return {
            "seconds": round(self._time or 0.0, 3),
            "missed_seconds": round(self._missed, 3),
            "complete": self._is_complete(),
            "tracks": self._tracks,
            "lines": {name: dict(counts) for name, counts in self._lines.items()},
            "zones": {
                name: {
                    "visits": visits,
                    "seconds": round(seconds, 3),
                    "mean_seconds": round(seconds / visits, 3) if visits else None,
                    "max_seconds": round(longest, 3) if visits else None,
                }
                for name, (visits, seconds, longest) in zones.items()
            },
        }

    def _keep_pace(self, time: float, confident_ids: np.ndarray) -> None:
        before, self._time = self._time, time
        if before is None:
            return
        gap = time - before
        late = gap > MAX_GAP_SECONDS + 1e-3
        # One late frame does not make a source slow, and one long break does not keep it so.
        self._gap = 0.8 * (self._gap or gap) + 0.2 * min(gap, 2 * MAX_GAP_SECONDS)
        if not late:
            self._boxes = _MEMORY * self._boxes + len(confident_ids)
            self._unmatched = _MEMORY * self._unmatched + int((confident_ids == 0).sum())
        jumpy = self._unmatched > _MAX_UNMATCHED * max(self._boxes, _MIN_BOXES)
        self.slow = jumpy or self._gap > MAX_GAP_SECONDS + 1e-3
        if late or jumpy:
            self._missed += gap
        if self._missed >= LOST_SECONDS:
            self._warn()

    def _is_complete(self) -> bool:
        return self._missed <= MAX_MISSED_SHARE * (self._time or 0.0)

    def _warn(self) -> None:
        if not self._warned and not self._is_complete():
            self._warned = True
            logger.warning(
                "%r: frames come too slowly to track people, so crossings are missed. Tracking "
                "needs at least %g frames a second, at their true speed.",
                self._name,
                1 / MAX_GAP_SECONDS,
            )

    def _count(self, line: str, crossing: tuple[int, float] | None, track: int) -> None:
        if crossing:
            direction = "in" if crossing[0] == IN else "out"
            self._lines[line][direction] += 1
            self._crossings.append(Crossing(line, direction, crossing[1], track))

    def _forget(self, track: int) -> None:
        person = self._people.pop(track)
        for name, passage in person.passages.items():
            self._count(name, leave(passage), track)
        for name, visit in person.visits.items():
            self._zones[name] = _with_visit(self._zones[name], visit)
            self._visits.append(visit)


def _stay(person: _Person, track: int, inside: frozenset[str], time: float) -> None:
    """Add the time since the last sighting: half of it for a zone that was entered or left."""
    for name in inside | person.inside:
        visit = person.visits.get(name) or Visit(name, track, time, time, 0.0)
        seconds = (time - person.seen) * ((name in inside) + (name in person.inside)) / 2
        left = time if name in inside else visit.left
        person.visits[name] = replace(visit, left=left, seconds=visit.seconds + seconds)
    person.seen, person.inside = time, inside


def _with_visit(total: tuple[int, float, float], visit: Visit) -> tuple[int, float, float]:
    return total[0] + 1, total[1] + visit.seconds, max(total[2], visit.seconds)
