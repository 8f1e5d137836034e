"""`python -m benchmarks.cameras`: a fixed camera's frames with reuse, and each counted whole.

It reads `places/pets` and `samples/people_indoors.mp4` in MMDGCL_DATA.
"""

import argparse
import os
import tempfile
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from mmdgcl.apis import CountInferencer
from mmdgcl.io.media.video import read_video, write_video

COLUMNS = "View", "Frames a second, whole", "With reuse", "Speed-up", "Difference", "Largest"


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


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.cameras", description=__doc__)
    parser.add_argument("--frames", type=int, default=70)
    args = parser.parse_args()
    counters = [CountInferencer(device="cpu", reuse=reuse) for reuse in (False, True)]
    print(f"| {' | '.join(COLUMNS)} |\n{'|---' * len(COLUMNS)}|")
    for name, images, step in views(Path(os.environ.get("MMDGCL_DATA", "data")), args.frames):
        with tempfile.TemporaryDirectory() as folder:
            with write_video(path := Path(folder, "view.mp4")) as add:
                for index, image in enumerate(images):
                    add(image, index * step)
            counters[0](images[0])
            streams, found = [counter.stream(path) for counter in counters], []
            # In turns, and each first as often, since the second finds its kernels generated.
            for index in range(len(images)):
                row = [(0.0, 0.0)] * 2
                for which in (index % 2, 1 - index % 2):
                    start = time.perf_counter()
                    row[which] = next(streams[which]).count, time.perf_counter() - start
                found.append(row)
            for stream in streams:
                stream.close()
        (whole, reused), seconds = np.transpose(found)
        rates, apart = 1 / seconds.mean(1), np.abs(reused - whole)
        figures = f"{rates[0]:.1f} | {rates[1]:.1f} | {rates[1] / rates[0]:.2f}x"
        print(f"| {name} | {figures} | {apart.sum() / whole.sum():.1%} | {apart.max():.2f} |")


if __name__ == "__main__":
    main()
