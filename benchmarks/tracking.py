"""`python -m benchmarks.tracking [WEIGHTS]`: line crossings, IDF1 and HOTA on PETS 2009 S2L1."""

import argparse
import json
import os
import tempfile
from pathlib import Path

import numpy as np
from trackers.eval import evaluate_mot_sequence

from mmdgcl.apis import DetectInferencer
from mmdgcl.checkpoint.ready import BUNDLED_DETECTOR, weights_path
from mmdgcl.functional.crossings import CLEAR
from mmdgcl.inference.tracking import Tracking
from mmdgcl.io.atomic import atomic_path
from mmdgcl.io.digests import file_digest

LINES = {
    "x=384": (384, 0, 384, 576),
    "x=600": (600, 0, 600, 576),
    "y=300": (0, 300, 768, 300),
    "(200, 200) to (300, 450)": (200, 200, 300, 450),
}
COLUMNS = "Line", "In: ours", "truth", "every pass", "Out: ours", "truth", "every pass"
SIZE_HW, FPS = (576, 768), 7


def detections(weights: str, video: Path, cache: Path) -> list[dict]:
    """Each frame's record. The detector runs once for each file of weights."""
    path = cache / f"{file_digest(weights_path(weights))[:16]}.json"
    if not path.exists():
        results = DetectInferencer(weights, all_boxes=True).stream(video)
        records = [result.record() | {"min_score": result.min_score} for result in results]
        with atomic_path(path) as partial:
            partial.write_text(json.dumps(records))
    return json.loads(path.read_text())


def track(records: list[dict], min_score: float) -> tuple[dict, np.ndarray]:
    """The totals, and the rows of MOT text, as `mmdgcl track` makes them."""
    tracking, rows = Tracking("pets", min_score), []
    lines = {name: np.reshape(ends, (2, 2)).astype(float) for name, ends in LINES.items()}
    for record in records:
        xywh = np.reshape([box["bbox"] for box in record["boxes"]], (-1, 4))
        scores = np.array([box["score"] for box in record["boxes"]])
        xyxy = np.hstack([xywh[:, :2], xywh[:, :2] + xywh[:, 2:]])
        ids = tracking.update(xyxy, scores, record["time"], SIZE_HW, lines)
        rows += [[record["frame"] + 1, ids[k], *xywh[k], 1, -1, -1, -1] for k in ids.nonzero()[0]]
    tracking.finish()
    return tracking.totals(), np.array(rows)


def true_crossings(truth: np.ndarray, ends: tuple[int, ...], margin: float) -> tuple[int, int]:
    """How often the labelled feet go in and out, by more than `margin` heights of their box."""
    start, stop = np.reshape(ends, (2, 2))
    along = (stop - start) / np.linalg.norm(stop - start)
    signs = []
    for person in np.unique(truth[:, 1]):
        x, y, width, height = truth[truth[:, 1] == person, 2:6].T
        feet = np.column_stack([x + width / 2, np.minimum(y + height, SIZE_HW[0] - 1)]) - start
        distance = feet @ (along[1], -along[0]) / height
        clear = np.abs(distance) > margin
        clear[[0, -1]] = True
        (frames,) = clear.nonzero()
        for change in np.flatnonzero(np.diff(distance[frames] > 0)):
            middle = feet[frames[change : change + 2]].mean(0)
            if 0 <= middle @ along <= np.linalg.norm(stop - start):
                signs.append(bool(distance[frames[change + 1]] > 0))
    return signs.count(True), signs.count(False)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.tracking", description=__doc__)
    parser.add_argument("weights", nargs="?", default=BUNDLED_DETECTOR)
    parser.add_argument("--min-score", type=float, help="default: the detector's own")
    parser.add_argument("--every", type=int, default=1, help="take every Nth frame")
    parser.add_argument("--cache", type=Path, default=Path("work_dirs/tracking"))
    args = parser.parse_args()
    root = Path(os.environ.get("MMDGCL_DATA", "data"), "places/pets")
    records = detections(args.weights, root / "video.mp4", args.cache)[:: args.every]
    totals, rows = track(records, args.min_score or records[0]["min_score"])
    truth = np.loadtxt(root / "gt.txt", delimiter=",")

    print(f"| {' | '.join(COLUMNS)} |\n{'|---' * len(COLUMNS)}|")
    for name, ends in LINES.items():
        ours = totals["lines"][name].values()
        counts = zip(ours, *(true_crossings(truth, ends, m) for m in (CLEAR, 0)), strict=True)
        print(f"| {name} | {' | '.join(str(n) for direction in counts for n in direction)} |")
    with tempfile.TemporaryDirectory() as folder:
        files = Path(folder, "gt.txt"), Path(folder, "ours.txt")
        taken = truth[(truth[:, 0] - 1) % args.every == 0]
        taken[:, 7] = 1  # MOTChallenge's class for a pedestrian
        for file, table in zip(files, (taken, rows), strict=True):
            np.savetxt(file, table, "%g", ",")
        scores = evaluate_mot_sequence(*files, metrics=["HOTA", "Identity", "CLEAR"])
    print(
        f"\nIDF1 {scores.Identity.IDF1:.1%}, HOTA {scores.HOTA.HOTA:.1%}, "
        f"MOTA {scores.CLEAR.MOTA:.1%}; {totals['tracks']} tracks for "
        f"{len(np.unique(truth[:, 1]))}; {FPS / args.every:.3g} frames a second, "
        f"{totals['missed_seconds']:.1f} s reported as too slow"
    )


if __name__ == "__main__":
    main()
