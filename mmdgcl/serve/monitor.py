"""Watching the cameras: their latest results, their history and their alerts."""

import logging
import threading
from collections import Counter
from collections.abc import Callable, Generator
from contextlib import closing, suppress
from datetime import date, datetime
from typing import Any

from mmdgcl import apis
from mmdgcl.errors import InputError
from mmdgcl.inference.health import CameraHealth
from mmdgcl.inference.results import CameraResult, Record
from mmdgcl.io.history.store import History, reading
from mmdgcl.io.history.summary import daily_summary
from mmdgcl.io.media.addresses import Camera
from mmdgcl.io.media.frame_status import OFFLINE, OK
from mmdgcl.io.records import printable
from mmdgcl.serve.alerts import Alert, Alerts, Webhook
from mmdgcl.serve.settings import Settings
from mmdgcl.serve.zoning import Zoning

CONNECTING = "connecting"
_RESTART_SECONDS, _STALE_SECONDS = 10.0, 60.0
_FIGURES = ("count", "low", "high")

Watch = Generator[CameraResult, None, None]


class _Watcher:
    """Hands on what `watch()` yields, on a thread, and calls it anew after `restart` or a fault."""

    def __init__(
        self,
        watch: Callable[[], Watch | None],
        take: Callable[[Any], None],
        failed: Callable[[], None] = lambda: None,
    ) -> None:
        self.problem: str | None = None
        self._watch, self._take, self._failed, self._closed = watch, take, failed, False
        self._changed = threading.Event()
        self.thread = threading.Thread(target=self._run, daemon=True)

    def restart(self, closed: bool = False) -> None:
        self._closed |= closed
        self._changed.set()

    def _run(self) -> None:
        while not self._closed:
            self._changed.clear()
            try:
                self._follow()
            except Exception as error:  # Such as a full GPU. The venue must not stop for good.
                known = isinstance(error, InputError)
                problem = str(error) if known else f"{type(error).__name__}; see the server's log"
                if problem != self.problem:
                    logging.getLogger(__name__).error("%s", problem, exc_info=not known)
                self.problem = problem
                self._failed()
                self._changed.wait(_RESTART_SECONDS)

    def _follow(self) -> None:
        if self._closed or (watched := self._watch()) is None:
            self.problem = None
            self._changed.wait(0 if self._closed else None)
            return
        with closing(watched):
            for seen in watched:
                self._take(seen)
                self.problem = None
                if self._changed.is_set():
                    return


class Monitor:
    """Counts every camera on one thread, and tracks those that have lines on another.

    Args:
        settings: The cameras, and where their history and alerts go.
        counter: A `CountInferencer`.
        zoning: The zones.
        tell: Is given a line of text for each alert and each change of a camera's state.

    Attributes:
        latest: Each camera's last observation, by its name. Its frame is in memory only.
        history: None if there are no cameras.
    """

    def __init__(
        self, settings: Settings, counter: Any, zoning: Zoning, tell: Callable[[str], None]
    ) -> None:
        self.counter, self.zoning = counter, zoning
        self.latest: dict[str, CameraResult] = {}
        self.alerts = Alerts(settings.alert_after, self._announce)
        self.history: History | None = None
        self.webhook = Webhook(settings.webhook, tell) if settings.webhook else None
        self._settings, self._tell, self._tracker = settings, tell, None
        self._health = CameraHealth(settings.cameras, tell)
        self._records: dict[str, Record] = {}
        self._unstored: dict[str, Record] = {}
        self._tracking: dict[str, str] = {}
        self._day, self._today = date.today(), Counter[tuple[str, str, str]]()
        self._counting = _Watcher(self._watch_counts, self._take_count, self._all_down)
        self._crossing = _Watcher(self._watch_lines, self._take_crossings)
        if not settings.cameras:
            return
        settings.make_folder()
        self.history = History(settings.history_path, settings.every, settings.keep_days, tell)
        # With a full disk the store may not open, and counting must still begin.
        with suppress(InputError), reading(settings.history_path) as db:
            for row in daily_summary(db, self._day, self._day):
                for way, key in {"in": "entries", "out": "exits"}.items():
                    self._today[row["camera"], row["line"], way] = row[key] or 0
        self._counting.thread.start()
        self._crossing.thread.start()

    def use(self, counter: Any = None, zoning: Zoning | None = None) -> None:
        """Go on with other weights or zones. The cameras connect again."""
        self.counter, self.zoning = counter or self.counter, zoning or self.zoning
        self._counting.restart()
        if zoning:
            self._crossing.restart()

    def close(self) -> None:
        """Stop watching, and write what is left."""
        for watcher in (self._counting, self._crossing):
            watcher.restart(closed=True)
        for watcher in (self._counting, self._crossing):
            if watcher.thread.is_alive():
                watcher.thread.join(8)
        if self.history:
            for record in list(self._unstored.values()):
                self.history.add_crossings(record)
            self.history.close()
        if self.webhook:
            self.webhook.close()

    def problems(self) -> dict[str, str]:
        """Return what is wrong with the server's own parts; not with the cameras."""
        found = {
            "counting": self._counting.problem,
            "tracking": self._crossing.problem,
            "history": self.history and self.history.problem,
            "webhook": self.webhook and self.webhook.problem,
        }
        return {part: problem for part, problem in found.items() if isinstance(problem, str)}

    def state(self, camera: Camera) -> Record:
        """Return a camera's latest record, with its `problem`, capacities and today's `lines`."""
        name, view = camera.name, self.zoning.of(camera.name)
        seen, record = self.latest.get(name), self._records.get(name)
        unknown: Record = {"path": camera.shown, "camera": name, "status": CONNECTING}
        unknown |= dict.fromkeys(("clock", *_FIGURES))
        if not (seen and record):
            state = unknown | {"problem": None}
        elif _age(seen.clock) > max(_STALE_SECONDS, 3 * self._settings.every):
            state = unknown | {"status": OFFLINE, "problem": "has not been counted lately"}
        else:
            state = record | {"problem": seen.problem}
        blank = dict.fromkeys(("per_m2", *_FIGURES))
        counted: Any = state.get("zones", {})
        zones = {
            label: counted.get(label, blank) | {"capacity": zone.capacity}
            for label, zone in (view.zones.items() if view else ())
        }
        tracking = OFFLINE if self._crossing.problem else self._tracking.get(name, CONNECTING)
        today = self._today if self._day == date.today() else Counter()
        lines = {
            line: {way: today[name, line, way] for way in ("in", "out")} | {"status": tracking}
            for line in (view.lines if view else ())
        }
        return state | {"zones": zones, "lines": lines}

    def _watch_counts(self) -> Watch:
        counter = self.counter.with_zones(self.zoning)
        return counter.watch(self._settings.cameras, self._settings.every)

    def _take_count(self, seen: CameraResult) -> None:
        assert self.history
        name, record = seen.camera.name, seen.record()
        view = self.zoning.of(name)
        self._records[name], self.latest[name] = record, seen
        # It would stop a command whose cameras are all set up wrongly; the page shows why.
        with suppress(InputError):
            self._health.add(seen)
        self.history.add(record, view)
        self.alerts.observe(record, {k: z.capacity for k, z in view.zones.items()} if view else {})

    def _all_down(self) -> None:
        """With the counter down the venue is as blind as with its cameras, and must be told."""
        for camera in self._settings.cameras:
            seen = CameraResult[Any](camera, datetime.now().astimezone(), OFFLINE)
            seen.problem, seen.empty = "counting has stopped", dict.fromkeys(_FIGURES)
            self._take_count(seen)

    def _announce(self, alert: Alert) -> None:
        self._tell(printable(f"{alert['clock'][:19].replace('T', ' ')} {alert['message']}"))
        if self.webhook:
            self.webhook.send(alert)
        if self.history:
            self.history.add_alert(alert)

    def _watch_lines(self) -> Watch | None:
        views = self.zoning.of_cameras(self._settings.cameras)
        if not (cameras := [camera for camera, view in views.items() if view.lines]):
            return None
        tracker: Any = self._tracker or apis.TrackInferencer(**self._settings.detector)
        self._tracker = tracker
        return tracker.with_zones(self.zoning).watch(cameras)

    def _take_crossings(self, seen: CameraResult) -> None:
        """Add up the crossings, and store them about once a second."""
        assert self.history
        name, view = seen.camera.name, self.zoning.of(seen.camera.name)
        if self._day != date.today():
            self._day, self._today = date.today(), Counter()
        lines = {line: Counter[str]() for line in (view.lines if view else ())}
        fresh = {"camera": name, "clock": seen.clock.isoformat(), "status": OK, "lines": lines}
        record = self._unstored.setdefault(name, fresh)
        self._tracking[name] = seen.status
        if seen.status != OK:
            record["status"] = seen.status
        for one in seen.counted.crossings if seen.counted else ():
            record["lines"].setdefault(one.line, Counter())[one.direction] += 1
            self._today[name, one.line, one.direction] += 1
        if abs(_age(datetime.fromisoformat(record["clock"]))) >= 1:
            self.history.add_crossings(self._unstored.pop(name))


def _age(clock: datetime) -> float:
    return (datetime.now().astimezone() - clock).total_seconds()
