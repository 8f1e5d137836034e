"""`python -m benchmarks.runtimes [MODEL...]`: `auto` beside ONNX Runtime and OpenVINO.

The peers run our own ONNX export on the same file. It needs `mmdgcl[onnx,serve]`, `openvino`,
ShanghaiTech in MMDGCL_DATA and, for MPCount, MMDGCL_YARDSTICK.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import httpx
import numpy as np
from fastapi import FastAPI, UploadFile
from PIL import Image

from benchmarks import counting, peers, serving
from mmdgcl.apis import CountInferencer, DetectInferencer
from mmdgcl.apis.export import export
from mmdgcl.serve.app import http_server, listen
from mmdgcl.serve.settings import Settings

MODELS = {
    "bundled": "Bundled counter",
    "one_scale": "Bundled counter, `--full-size`",
    "mpcount": "MPCount",
    "bundled_detector": "Bundled detector",
    "detr_r50": "`detr_r50`",
}
DETECTORS, SIZES = ("bundled_detector", "detr_r50"), ((320, 240), (1024, 768))
COLUMNS = "Model", "Input", "Through", *peers.RUNTIMES, "Ours", "Speed-up", "Answers moved, %"
Work = Callable[[], Any]


def exported(name: str, folder: Path) -> tuple[str, str]:
    """Return a model's weights and its ONNX file, which are made once."""
    weights, graph = name, folder / f"{name}.onnx"
    if name in ("one_scale", "mpcount"):
        source = counting.published(folder, 1.0) if name == "mpcount" else None
        if not Path(weights := str(folder / f"{name}.safetensors")).exists():
            export(source, weights, size_range="full")
    return weights, str(graph if graph.exists() else export(weights, graph))


def photo(folder: Path, size: tuple[int, int]) -> str:
    """A street with 132 people."""
    root = Path(os.environ.get("MMDGCL_DATA", "data"), "ShanghaiTech/part_B/train_data/images")
    Image.open(root / "IMG_200.jpg").resize(size).save(path := folder / f"street{size[0]}.jpg")
    return str(path)


def answering(name: str, weights: str, precision: str = "auto") -> Callable[[str], float]:
    """Ours, as `peers.answering`. Tiles are off, since the export has none."""
    if name not in DETECTORS:
        counter = CountInferencer(weights, precision, "cpu")
        return lambda path: counter(path)[0].count
    options: Any = dict(classes="all", all_boxes=True, tiles=False, device="cpu")
    detector = DetectInferencer(weights, precision=precision, **options)
    return lambda path: float(detector(path)[0].scores.sum())


@contextmanager
def peer_server(answer: Callable[[Any], float]) -> Iterator[httpx.Client]:
    """The least server that a peer needs, and a client of it."""

    def count(file: UploadFile) -> dict[str, float]:
        return {"count": answer(file.file)}

    (app := FastAPI()).post("/api/count")(count)
    with listen(settings := Settings(port=0)) as listener:
        server = http_server(app)
        (thread := threading.Thread(target=server.run, args=([listener],))).start()
        try:
            with httpx.Client(base_url=f"http://127.0.0.1:{settings.port}", timeout=300) as client:
                yield client
        finally:
            server.should_exit = True
            thread.join()


def post(client: httpx.Client, path: str) -> None:
    """Count a photo by HTTP."""
    client.post("/api/count", files={"file": Path(path).read_bytes()}).raise_for_status()


def in_turns(works: list[Work], rounds: int) -> np.ndarray:
    """Return each work's median seconds."""
    times = []
    for work in works * rounds:
        time.sleep(0.1)  # The last one's threads still spin.
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return np.median(np.reshape(times, (rounds, -1)), 0)


def rows(name: str, folder: Path, rounds: int) -> Iterator[tuple[str, str, np.ndarray, str]]:
    """Yield the input, the interface, the peers' times and ours, and how the answers differ."""
    weights, graph = exported(name, folder)
    answers = [*(peers.answering(each, graph) for each in peers.RUNTIMES), answering(name, weights)]
    exact, python = answering(name, weights, "fp32"), [sys.executable, "-m"]
    verb = ["detect", "--no-tiles", "--precision", "auto"] if name in DETECTORS else ["count"]
    commands = [[*python, "benchmarks.peers", each, graph] for each in peers.RUNTIMES]
    commands.append([*python, "mmdgcl", *verb, "--weights", weights])
    with ExitStack() as stack:
        clients = []
        if name not in DETECTORS:
            clients = [stack.enter_context(peer_server(answer)) for answer in answers[:2]]
            venue = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            clients += stack.enter_context(serving.running(venue, counter={"weights": weights}))[1:]
        for size in SIZES:
            path, text = photo(folder, size), "{}x{}".format(*size)
            # This warms up, too.
            moved = np.array([answer(path) for answer in answers]) / exact(path) - 1
            found = " / ".join(f"{100 * each:+.1f}" for each in moved)
            yield text, "Python", in_turns([partial(f, path) for f in answers], rounds), found
            if clients:
                post(clients[-1], path)
                yield text, "HTTP", in_turns([partial(post, c, path) for c in clients], rounds), ""
            cold = [partial(subprocess.check_output, [*words, path]) for words in commands]
            yield text, "Command, cold", in_turns(cold, 1), ""


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.runtimes", description=__doc__)
    parser.add_argument("models", nargs="*", help=f"of {', '.join(MODELS)}; default: all")
    parser.add_argument("--folder", type=Path, default=Path("work_dirs/runtimes"), help="for files")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    args.folder.mkdir(parents=True, exist_ok=True)
    print(f"| {' | '.join(COLUMNS)} |\n{'|---' * len(COLUMNS)}|", flush=True)
    for name in args.models or MODELS:
        for size, way, times, moved in rows(name, args.folder, args.rounds):
            cells = *(f"{each:.3g} s" for each in times), f"{times[:2].min() / times[2]:.2f}x"
            print(f"| {' | '.join([MODELS[name], size, way, *cells, moved])} |", flush=True)


if __name__ == "__main__":
    main()
