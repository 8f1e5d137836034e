"""Debounced alerts for full zones and dead cameras, and their delivery to a webhook."""

import html
import threading
import uuid
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import httpx

from mmdgcl.io.media.frame_status import FROZEN, NOISE, OK

Alert = dict[str, Any]

# An alert ends at or below this part of the capacity, so that a count near it does not flap.
CLEAR_BELOW = 0.95
# The pauses between tries; about 40 minutes in all.
RETRY_SECONDS: tuple[float, ...] = (1, 2, 4, 8, 15, 30, *[60] * 39)
_MAX_UNSENT = 1000
_DOWN = {
    FROZEN: "is frozen, so its count may be stale",
    NOISE: "shows only noise, and gives no count",
    "wrong-shape": "no longer fits its zones, and gives no count",
}


@dataclass
class Debounce:
    """Turns on once a condition has held for `hold` seconds more than not, and off likewise."""

    hold: float
    on: bool = False
    _level: float = 0.0
    _last: tuple[float, bool | None] = (0.0, None)

    def update(self, seconds: float, holds: bool | None) -> bool:
        """Take an observation, in which None is "unknown", and return whether `on` has changed."""
        (before, held), self._last = self._last, (seconds, holds)
        # Only the time between two observations that agree counts, so one alone does nothing.
        if holds is None or holds != held:
            return False
        passed = max(seconds - before, 0)
        self._level = min(max(self._level + (passed if holds else -passed), 0), self.hold)
        if holds == self.on or self._level != self.hold * holds:
            return False
        self.on = holds
        return True


class Alerts:
    """Follows the cameras' records.

    Args:
        hold: The seconds for which a zone must be over its capacity, or a camera down.
        announce: Is given each alert as it is raised or cleared.

    Attributes:
        active: The alerts that have not been cleared, by camera and zone.
    """

    def __init__(self, hold: float, announce: Callable[[Alert], None]) -> None:
        self.active: dict[tuple[str, str | None], Alert] = {}
        self._hold, self._announce = hold, announce
        self._states: dict[tuple[str, str | None], Debounce] = {}

    def observe(self, record: Mapping[str, Any], capacities: Mapping[str, int | None]) -> None:
        """Take one camera's record, and the capacity of each of its zones."""
        camera, status = record["camera"], record["status"]
        if (on := self._update(record, None, status != OK)) is not None:
            news = (
                _DOWN.get(status, f"is {status}, and gives no count") if on else "is counting again"
            )
            self._change(record, None, on, f"{camera} {news}")
        for zone in dict.fromkeys([*capacities, *(z for c, z in self.active if c == camera and z)]):
            count = record.get("zones", {}).get(zone, {}).get("count")
            capacity = capacities.get(zone)
            if capacity is None:
                self._states.pop((camera, zone), None)
                if (camera, zone) in self.active:
                    self._change(record, zone, False, f"{zone} on {camera} has no capacity now")
                continue
            # With no count the zone may well be full, so its alert stays as it is.
            known = count is not None and not CLEAR_BELOW * capacity < count <= capacity
            if (on := self._update(record, zone, count > capacity if known else None)) is not None:
                news = (
                    f"is {'over' if on else 'back under'} its capacity: {count:.0f} of {capacity}"
                )
                self._change(record, zone, on, f"{zone} on {camera} {news}", count, capacity)

    def _update(self, record: Mapping[str, Any], zone: str | None, holds: Any) -> bool | None:
        state = self._states.setdefault((record["camera"], zone), Debounce(self._hold))
        changed = state.update(datetime.fromisoformat(record["clock"]).timestamp(), holds)
        return state.on if changed else None

    def _change(
        self,
        record: Mapping[str, Any],
        zone: str | None,
        on: bool,
        text: str,
        count: float | None = None,
        capacity: int | None = None,
    ) -> None:
        alert = {
            "version": 1,
            "id": uuid.uuid4().hex,
            "kind": "camera" if zone is None else "capacity",
            "state": "raised" if on else "cleared",
            **{key: record[key] for key in ("clock", "camera", "status")},
            "zone": zone,
            "count": count,
            "capacity": capacity,
            "message": text,
        }
        # A new dict, since other threads read the old one.
        others = {k: v for k, v in self.active.items() if k != (record["camera"], zone)}
        self.active = others | ({(record["camera"], zone): alert} if on else {})
        self._announce(alert)


class Webhook:
    """Posts alerts in order, on a thread. Its address may be a secret, and is never shown.

    Attributes:
        problem: Why the last try failed, or None.
        dropped: The alerts that were given up.
    """

    def __init__(self, address: str, tell: Callable[[str], None]) -> None:
        self.problem: str | None = None
        self.dropped = 0
        self._address, self._tell = address, tell
        self._unsent: deque[Alert] = deque(maxlen=_MAX_UNSENT)
        self._work, self._closed = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, name="webhook", daemon=True)
        self._thread.start()

    def send(self, alert: Alert) -> None:
        """Queue an alert."""
        self.dropped += len(self._unsent) == _MAX_UNSENT
        self._unsent.append(alert)
        self._work.set()

    def close(self) -> None:
        """Give the queued alerts one try each, for a few seconds at most, and stop."""
        self._closed.set()
        self._work.set()
        self._thread.join(3)

    def _run(self) -> None:
        while not self._closed.is_set():
            self._work.wait()
            self._work.clear()
            while self._unsent:
                self._deliver(self._unsent.popleft())

    def _deliver(self, alert: Alert) -> None:
        # Chat services show `text`, in which <...> would be a link or a mention.
        body = alert | {"text": html.escape(alert["message"], quote=False)}
        for pause in (*RETRY_SECONDS, None):
            problem, lasting = self._post(body)
            if problem and problem != self.problem:
                self._tell(f"The webhook {problem}")
            self.problem = problem
            if problem is None:
                return
            if lasting or pause is None or self._closed.wait(pause):
                break
        self.dropped += 1

    def _post(self, body: Alert) -> tuple[str | None, bool]:
        try:
            with httpx.stream("POST", self._address, json=body, timeout=10) as response:
                code = response.status_code
        except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
            return f"cannot be reached ({type(error).__name__})", False
        lasting = code < 500 and code not in (404, 408, 425, 429)
        return (None if code < 300 else f"answered {code}"), lasting
