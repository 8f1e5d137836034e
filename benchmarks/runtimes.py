"""`python -m benchmarks.runtimes [MODEL...]`: `auto` beside ONNX Runtime and OpenVINO.

The peers run our own ONNX export on the same files. It needs `mmdgcl[onnx,serve]`, `openvino`,
ShanghaiTech and `places/pets` in MMDGCL_DATA and, for MPCount, MMDGCL_YARDSTICK.
"""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import httpx
import numpy as np
from PIL import Image

from benchmarks import counting, peers
from mmdgcl.apis import CountInferencer, DetectInferencer
from mmdgcl.apis.export import export
from mmdgcl.io.media.images import read_image
from mmdgcl.io.media.video import read_video

MODELS = {
    "bundled": "Bundled counter",
    "one_scale": "Bundled counter, `--full-size`",
    "mpcount": "MPCount",
    "bundled_detector": "Bundled detector",
    "detr_r50": "`detr_r50`",
}
DETECTORS, SIZES = ("bundled_detector", "detr_r50"), ((320, 240), (1024, 768))
COLUMNS = "Model", "Input", "Through", *peers.RUNTIMES, "Ours", "Speed-up", "Answers moved, %"
# Each contender has so many turns. A cold command's is one photo.
TURNS = 3
Work = Callable[[str], float]


def exported(name: str, folder: Path) -> tuple[str, str]:
    """Return a model's weights and its ONNX file, which are made once."""
    weights, graph = name, folder / f"{name}.onnx"
    if name in ("one_scale", "mpcount"):
        source = counting.published(folder, 1.0) if name == "mpcount" else None
        if not Path(weights := str(folder / f"{name}.safetensors")).exists():
            export(source, weights, size_range="full")
    return weights, str(graph if graph.exists() else export(weights, graph))


def photos(name: str, folder: Path, size: tuple[int, int], count: int) -> list[str]:
    """Different crowded streets or, for a detector, frames of a few people walking."""
    root, kind = Path(os.environ.get("MMDGCL_DATA", "data")), "street"
    streets = root / "ShanghaiTech/part_B/train_data/images"
    images = (read_image(streets / f"IMG_{10 * n}.jpg") for n in range(1, 41))
    if name in DETECTORS:
        images, kind = (f.image for f in read_video(root / "places/pets/video.mp4", 19)), "walk"
    paths = []
    for index, image in enumerate(islice(images, count)):
        paths.append(str(folder / f"{kind}_{size[0]}_{index}.jpg"))
        Image.fromarray(image).resize(size).save(paths[-1])
    return paths


def answering(name: str, weights: str, precision: str = "auto") -> Callable[[str], float]:
    """Ours, as `peers.answering`. Tiles are off, since the export has none."""
    if name not in DETECTORS:
        counter = CountInferencer(weights, precision, "cpu")
        return lambda path: counter(path)[0].count
    options: Any = dict(classes="all", all_boxes=True, tiles=False, device="cpu")
    detector = DetectInferencer(weights, precision=precision, **options)
    return lambda path: float(detector(path)[0].scores.sum())


@contextmanager
def served(command: list[str], route: str) -> Iterator[Work]:
    """Start a server's own process, and give the function that posts a photo to it."""
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            address = next(line for line in server.stderr or () if "Open http" in line).split()[-1]
            with httpx.Client(base_url=address, timeout=300, trust_env=False) as client:

                def post(path: str) -> float:
                    answer = client.post(route, files={"file": Path(path).read_bytes()})
                    return answer.raise_for_status().json()["count"]

                yield post
        finally:
            server.kill()


def run(command: list[str], path: str) -> float:
    """Run a command on a photo, and return its exit code, which must be 0."""
    return subprocess.run([*command, path], check=True, capture_output=True).returncode


def in_turns(works: Sequence[Work], paths: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Return each work's median seconds and its answers. They take turns, a few photos each."""
    times, answers = np.zeros((2, len(works), len(paths)))
    for turn in np.array_split(range(len(paths)), TURNS):
        for which, work in enumerate(works):
            time.sleep(0.1)  # The last one's threads still spin.
            for index in turn:
                start = time.perf_counter()
                answers[which, index] = work(paths[index])
                times[which, index] = time.perf_counter() - start
    return np.median(times, 1), answers


def rows(name: str, folder: Path, count: int) -> Iterator[tuple[str, str, np.ndarray, str]]:
    """Yield the input, the interface, the peers' times and ours, and how the answers differ."""
    (weights, graph), detects = exported(name, folder), name in DETECTORS
    answers = [*(peers.answering(each, graph) for each in peers.RUNTIMES), answering(name, weights)]
    exact, python = answering(name, weights, "fp32"), [sys.executable, "-m"]
    theirs = [[*python, "benchmarks.peers", each, graph] for each in peers.RUNTIMES]
    verb = ["detect", "--no-tiles", "--precision", "auto"] if detects else ["count"]
    commands = [*theirs, [*python, "mmdgcl", *verb, "--weights", weights]]
    serve = [
        "serve",
        "--port",
        "0",
        "--precision",
        "auto",
        "--detector" if detects else "--weights",
    ]
    with ExitStack() as stack:
        servers = [*theirs, [*python, "mmdgcl", *serve, weights]]
        posts = [stack.enter_context(served(words, f"/api/{verb[0]}")) for words in servers]
        for size in SIZES:
            (first, *paths), text = photos(name, folder, size, count + 1), "{}x{}".format(*size)
            in_turns(answers, [first])
            times, found = in_turns(answers, paths)
            right = np.array([exact(path) for path in paths])
            moved = np.abs(found - right).sum(1) / right.sum()
            yield text, "Python", times, " / ".join(f"{100 * each:.1f}" for each in moved)
            in_turns(posts, [first])
            yield text, "HTTP", in_turns(posts, paths)[0], ""
            cold = [partial(run, words) for words in commands]
            yield text, "Command, cold", in_turns(cold, paths[:TURNS])[0], ""


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.runtimes", description=__doc__)
    parser.add_argument("models", nargs="*", help=f"of {', '.join(MODELS)}; default: all")
    parser.add_argument("--folder", type=Path, default=Path("work_dirs/runtimes"), help="for files")
    parser.add_argument("--photos", type=int, default=12, help="from 3 to 39")
    args = parser.parse_args()
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    args.folder.mkdir(parents=True, exist_ok=True)
    print(f"| {' | '.join(COLUMNS)} |\n{'|---' * len(COLUMNS)}|", flush=True)
    for name in args.models or MODELS:
        for size, way, times, moved in rows(name, args.folder, args.photos):
            cells = *(f"{each:.3g} s" for each in times), f"{times[:2].min() / times[2]:.2f}x"
            print(f"| {' | '.join([MODELS[name], size, way, *cells, moved])} |", flush=True)


if __name__ == "__main__":
    main()
