"""`python -m benchmarks.cameras [WEIGHTS]`: a fixed camera's frames with reuse, and whole.

It reads `places/pets` and `samples/people_indoors.mp4` in MMDGCL_DATA.
"""

import argparse
import os
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from itertools import islice
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from mmdgcl.apis import CountInferencer
from mmdgcl.io.media.video import read_video, write_video

COLUMNS = (
    "View",
    "Frames a second, whole",
    "With reuse",
    "Speed-up",
    "Difference",
    "Over 2%",
    "Largest",
)
TURN = 10  # frames
_streams: list[Iterator] = []


def views(root: Path, frames: int) -> Iterator[tuple[str, list[np.ndarray], float]]:
    """Yield each view's name, frames, and seconds between them."""

    def read(name: str, start: int, every: int = 1) -> list[np.ndarray]:
        found = islice(read_video(root / name, every), start, start + frames)
        return [frame.image for frame in found]

    pets, rng = read("places/pets/video.mp4", 500), np.random.default_rng(0)
    yield "`pets`", pets, 1 / 7
    yield "Indoors", read("samples/people_indoors.mp4", 100, 3), 0.25
    still = (
        pets[0] * light + rng.normal(0, 2, pets[0].shape) for light in np.linspace(1, 0.5, frames)
    )
    yield "One frame of `pets`, fading", [x.clip(0, 255).astype(np.uint8) for x in still], 1 / 7
    yield "`pets`, panned", [np.roll(x, 5 * n, 1) for n, x in enumerate(pets)], 1 / 7


def start(weights: str | None, reuse: bool, video: Path) -> None:
    """Open this process's stream."""
    counter = CountInferencer(weights, device="cpu", reuse=reuse)
    counter(next(read_video(video)).image)
    _streams.append(counter.stream(video))


def turn() -> tuple[list[float], float]:
    """Return the stream's next counts, and the seconds that they took."""
    began = time.perf_counter()
    return [result.count for result in islice(_streams[-1], TURN)], time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.cameras", description=__doc__)
    parser.add_argument("weights", nargs="?", help="default: the bundled counter")
    parser.add_argument("--frames", type=int, default=200)
    args = parser.parse_args()
    print(f"| {' | '.join(COLUMNS)} |\n{'|---' * len(COLUMNS)}|")
    for name, images, step in views(Path(os.environ.get("MMDGCL_DATA", "data")), args.frames):
        counts, seconds = ([], []), np.zeros(2)
        with ExitStack() as stack:
            path = Path(stack.enter_context(tempfile.TemporaryDirectory()), "view.mp4")
            with write_video(path) as add:
                for index, image in enumerate(images):
                    add(image, index * step)
            # A process each, so that neither finds the other's kernels generated.
            pools = [ProcessPoolExecutor(1, get_context("spawn")) for _ in range(2)]
            for reuse, pool in enumerate(map(stack.enter_context, pools)):
                pool.submit(start, args.weights, bool(reuse), path).result()
            for _ in range(0, len(images), TURN):
                for which, pool in enumerate(pools):
                    found, took = pool.submit(turn).result()
                    counts[which].extend(found)
                    seconds[which] += took
        (whole, reused), rates = np.array(counts), len(images) / seconds
        apart = np.abs(reused - whole)
        speed = f"{rates[0]:.1f} | {rates[1]:.1f} | {rates[1] / rates[0]:.2f}x"
        over = np.mean(apart > 0.02 * np.maximum(whole, 1))
        errors = f"{apart.sum() / whole.sum():.1%} | {over:.1%} | {apart.max():.2f}"
        print(f"| {name} | {speed} | {errors} |", flush=True)


if __name__ == "__main__":
    main()
