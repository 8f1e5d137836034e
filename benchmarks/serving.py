"""`python -m benchmarks.serving [history] [soak]`: what `mmdgcl serve` costs.

Times are processor time, so that other work on the machine matters little. Needs `mmdgcl[serve]`.
"""

import argparse
import statistics
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from datetime import date, timedelta
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import httpx
import numpy as np
from prometheus_client import REGISTRY

from mmdgcl.datasets.generated import draw_scene
from mmdgcl.io.history import store, summary
from mmdgcl.io.media.addresses import find_cameras
from mmdgcl.io.media.video import write_video
from mmdgcl.serve.app import create_app, http_server, listen
from mmdgcl.serve.settings import Settings
from mmdgcl.serve.venue import Venue

CAMERAS, CLIENTS = 6, 20


def scene(seed: int, size_wh: tuple[int, int]) -> Any:
    """A generated crowd."""
    rng = np.random.RandomState(seed)
    return draw_scene(rng, "day", size_wh, rng.uniform(0.08, 0.12, 60) * size_wh[1])[0]


@contextmanager
def running(folder: Path, **options: Any) -> Iterator[tuple[Venue, httpx.Client]]:
    """The API on a thread of this process, and a client of it."""
    settings = Settings(folder, port=0, **options)
    with listen(settings) as listener, closing(Venue(settings, lambda line: None)) as venue:
        server = http_server(create_app(venue))
        (thread := threading.Thread(target=server.run, args=([listener],))).start()
        try:
            with httpx.Client(base_url=f"http://127.0.0.1:{settings.port}", timeout=300) as client:
                yield venue, client
        finally:
            server.should_exit = True
            thread.join()


def seconds(work: Callable[[], Any]) -> float:
    """The processor time of all threads."""
    start = time.process_time()
    work()
    return time.process_time() - start


def history(folder: Path, args: argparse.Namespace) -> None:
    """A year of six cameras, each with two zones and a line.

    Queries read sums, so one observation in each quarter of an hour fills all that they touch.
    """
    last = date.today()
    first, kinds = (
        last - timedelta(364),
        [("view", ""), ("zone", "a"), ("zone", "b"), ("line", "c")],
    )
    start, *_, end = summary.midnights(first, last)
    with closing(store.connect(path := folder / store.FILE_NAME)) as db, db:
        for camera in range(CAMERAS):
            db.executemany(
                "INSERT INTO series VALUES (NULL, ?, ?, ?)", [(camera, *k) for k in kinds]
            )
        db.execute(
            "WITH RECURSIVE t(s) AS (SELECT ? UNION ALL SELECT s + 900 FROM t WHERE s + 900 < ?) "
            "INSERT INTO observations SELECT id, s * 1000, 'ok', 900, abs(random() % 100), NULL, "
            "NULL, 80, 1, 1 FROM series, t",
            (start, end),
        )

    def ask(query: Callable[..., Any], zone: str) -> None:
        with store.reading(path) as db:
            query(db, first, last, zone=ZoneInfo(zone))

    for query in (summary.timeline, summary.daily_summary):
        for zone in ("Europe/Paris", "Asia/Kolkata"):
            times = [seconds(lambda: ask(query, zone)) for _ in range(3)]  # noqa: B023
            print(f"A year's {query.__name__} in {zone}: {statistics.median(times):.2f} s")


def soak(folder: Path, args: argparse.Namespace) -> None:
    """Six looped videos, and 20 clients that each fetch all counts and a picture every second."""
    with write_video(video := folder / "clip.mp4") as add:
        for second in range(5):
            add(np.array(scene(second, (640, 360))), second)
    cameras = find_cameras([f"c{number}={video}" for number in range(CAMERAS)])
    counter = {"size_range": (args.size, args.size)} if args.size else {}
    made, statuses, memory = Counter[str](), Counter[int](), []
    with running(folder, cameras=cameras, counter=counter) as (_, client):
        end = time.monotonic() + args.seconds

        def visit(number: int) -> list[int]:
            found = []
            while (now := time.monotonic()) < end:
                for path in ("", f"/c{number % CAMERAS}/picture?overlay=density"):
                    answer = client.get(f"/api/cameras{path}")
                    found.append(answer.status_code)
                    if not path:
                        made.update(
                            f"{c['camera']} {c['clock']}" for c in answer.json() if c["clock"]
                        )
                time.sleep(max(0, now + 1 - time.monotonic()))
            return found

        with ThreadPoolExecutor(CLIENTS) as pool:
            visits = pool.map(visit, range(CLIENTS))
            for _ in range(6):
                time.sleep(args.seconds / 6)
                resident = REGISTRY.get_sample_value("process_resident_memory_bytes") or 0
                memory.append(round(resident / 2**20))
            statuses.update(status for found in visits for status in found)
    with store.reading(folder / store.FILE_NAME) as db:
        rows = {*db.execute("SELECT camera, ms FROM observations JOIN series ON series = id")}
    seen = {(camera, store.milliseconds(clock)) for camera, clock in map(str.split, made)}
    print(f"Answers by status: {dict(statuses)}. Resident MB in each sixth: {memory}")
    print(f"{len(rows)} rows; of the {len(seen)} that clients saw, {len(seen - rows)} are missing")


def main() -> None:
    """Run the parts that are named; by default the first."""
    parts = {part.__name__: part for part in (history, soak)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="|".join(parts), type=parts.__getitem__)
    parser.add_argument("--seconds", type=float, default=3600, help="of soak")
    parser.add_argument("--size", type=int, help="the short side that soak counts at")
    args = parser.parse_args()
    for part in args.parts or (history,):
        with tempfile.TemporaryDirectory() as folder:
            part(Path(folder), args)


if __name__ == "__main__":
    main()
