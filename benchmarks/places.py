"""Counters in places that they were not trained on, and the calibration of their range.

It reads `places/` in MMDGCL_DATA: `groups` (Pascal VOC), `platform` (Beijing-BRT), `pets`
(video.mp4 and MOT's gt.txt) and `textures` (photos without people).
"""

import argparse
import os
import time
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

import numpy as np
from PIL import Image

from mmdgcl.apis import load_model
from mmdgcl.checkpoint.models import save_safetensors
from mmdgcl.datasets.own_points import PointsDataset
from mmdgcl.functional.count_range import CountRange, calibrate_range
from mmdgcl.inference.counting_engine import CountingEngine
from mmdgcl.io.media.images import read_image
from mmdgcl.io.media.sources import find_sources, read_frames

PLACES = ("groups", "platform", "pets")


def images(folder: Path) -> Iterator[tuple[np.ndarray, int]]:
    """Yield each image of a place with its true count; of `pets`, every 20th frame."""
    if folder.name == "pets":
        frames = np.loadtxt(folder / "gt.txt", delimiter=",", usecols=0)
        for frame in read_frames(find_sources(folder / "video.mp4"), 20):
            yield frame.image, int((frames == frame.index + 1).sum())
    elif folder.name == "textures":
        yield from ((read_image(path), 0) for path in sorted(folder.iterdir()))
    else:
        for info in PointsDataset(data_root=str(folder)).load_data_list():
            yield read_image(info["img_path"]), len(info["points"])


def write_frames(folder: Path) -> None:
    """Write every 20th frame of `pets` to `pets_frames`, with a point at the top of each box."""
    boxes, out = np.loadtxt(folder / "gt.txt", delimiter=","), folder.with_name("pets_frames")
    out.mkdir()
    for frame in read_frames(find_sources(folder / "video.mp4"), 20):
        x, y, width, height = boxes[boxes[:, 0] == frame.index + 1, 2:6].T
        heads = np.column_stack([x + width / 2, y + 0.08 * height])
        heads = heads.clip(0, np.subtract(frame.image.shape[1::-1], 1))
        Image.fromarray(frame.image).save(out / f"{frame.index:03}.png")
        np.savetxt(out / f"{frame.index:03}.csv", heads, "%.1f", ",", header="x,y", comments="")


def measure(engine: CountingEngine, folder: Path) -> np.ndarray:
    """Return a row for each image: count, truth, disagreement and CPU seconds."""
    rows = []
    for image, true in images(folder):
        start = time.process_time()
        found = engine(image)
        rows.append((found.count, true, found.disagreement, time.process_time() - start))
    return np.array(rows)


def calibrated(rows: dict[str, np.ndarray], places: list[str]) -> CountRange:
    """Return the range that holds on each of these places."""
    count, true, apart, _ = np.vstack([rows[place] for place in places]).T
    return calibrate_range(count, true, np.repeat(places, [len(rows[p]) for p in places]), apart)


def coverage(spread: CountRange, rows: np.ndarray) -> str:
    """Say how often a range held the truth, and its median width."""
    count, true, apart, _ = rows.T
    pairs = zip(count, apart, strict=True)
    low, high = np.array([spread.for_image(n, d).bounds(n) for n, d in pairs]).T
    width = np.median((high - low) / np.maximum(count, 1e-6))
    return f"held {((low <= true) & (true <= high)).mean():.1%}, width {width:.0%}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weights", nargs="?", default="bundled")
    parser.add_argument("--calibrate", metavar="FILE", help="save the weights with their range")
    parser.add_argument("--frames", action="store_true", help="only write places/pets_frames")
    args = parser.parse_args()
    root = Path(os.environ.get("MMDGCL_DATA", "data"), "places")
    if args.frames:
        return write_frames(root / "pets")
    engine = CountingEngine(args.weights)
    rows = {place: measure(engine, root / place) for place in (*PLACES, "textures")}
    for place, (count, true, _, seconds) in ((place, each.T) for place, each in rows.items()):
        line = f"{place}: MAE {np.abs(count - true).mean():.2f}, {seconds.mean():.3f} CPU s"
        if people := true.sum():
            line += f", error {np.abs(count - true).sum() / people:.1%}"
            line += f", bias {count.sum() / people - 1:+.1%}"
        print(line)
    spread = calibrated(rows, list(PLACES))
    for place in PLACES:
        without = coverage(calibrated(rows, [p for p in PLACES if p != place]), rows[place])
        print(f"{place}: left out, {without}; included, {coverage(spread, rows[place])}")
    print(f"all: {coverage(spread, np.vstack([rows[place] for place in PLACES]))}; {spread}")
    if args.calibrate:
        model, description = load_model(args.weights)
        description["count_range"] = asdict(spread)
        save_safetensors(model, description, args.calibrate, half=True)


if __name__ == "__main__":
    main()
