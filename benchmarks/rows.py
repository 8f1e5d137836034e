"""The table's rows, by group."""

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks import counting, detection
from benchmarks.harness import Row

SMALL, USUAL, LARGE = (320, 240), (1024, 768), (2048, 1536)
PLAIN = "Plain MPCount"


def _text(size: tuple[int, int]) -> str:
    return "{}x{}".format(*size)


def count(folder: Path) -> Iterator[Row]:
    for size in (SMALL, USUAL, LARGE):
        plain = partial(counting.plain_count, folder, size)
        for precision in ("fp32", "auto") if size == USUAL else ("fp32",):
            ours = partial(counting.count, folder, size, precision)
            tolerance = 1e-4 if precision == "fp32" else 0.05
            yield Row(f"MPCount, `{precision}`", _text(size), ours, plain, PLAIN, 1, tolerance)
    ours = partial(counting.count, folder, USUAL, "fp32", 0.1)
    plain = partial(counting.plain_count, folder, USUAL, 0.1)
    yield Row("MPCount, `fp32`, gate 90% shut", _text(USUAL), ours, plain, PLAIN, 1, 1e-2)


def train(folder: Path) -> Iterator[Row]:
    for crops, side in ((2, 128), (4, 320)):
        ours, plain = (
            partial(f, folder, crops, side) for f in (counting.step, counting.plain_step)
        )
        size = f"{crops} crops of {side}"
        yield Row("MPCount training step", size, ours, plain, PLAIN, 1, 0.05)
    yield Row("Loading its crops", size, partial(counting.load_crops, folder, 4), ours, "Our step")


def detector(folder: Path) -> Iterator[Row]:
    for work, function in (("inference", detection.detect), ("training step", detection.step)):
        for size in ((416, 320), (1333, 800)):
            ours, stock = (partial(function, folder, size, stock) for stock in (False, True))
            yield Row(f"Faster R-CNN {work}", _text(size), ours, stock, "Stock config", 1, 0.05)


def ewc(folder: Path) -> Iterator[Row]:
    for size, prefix in (("3 M weights", "neck"), ("41 M weights", "")):
        ours, plain = (partial(detection.penalty, prefix, plain) for plain in (False, True))
        yield Row("EWC's penalty and gradient", size, ours, plain, "Autograd", 1, 1e-3)


def score(folder: Path) -> Iterator[Row]:
    for images in (437, 4370):
        ours, stock = (partial(f, folder, images) for f in (detection.score, detection.stock_score))
        size = f"{images:,} images, {87 * images:,} boxes"
        yield Row("MR^-2 and AP from files", size, ours, stock, "`CrowdHumanMetric`", 1, 1e-4)


def target(folder: Path) -> Iterator[Row]:
    size, few = (3000, 2000), 5
    plain = partial(counting.plain_target, few, size)
    for heads in (1000, 10_000):
        ours, text = partial(counting.target, heads, size), f"{heads:,} heads, {_text(size)}"
        yield Row("Density target", text, ours, plain, "A filter a head", few / heads, 1e-4)


def stream(folder: Path) -> Iterator[Row]:
    run = partial(partial, counting.stream, folder)
    for kind, name in (("photos", "photos"), ("video", "frames")):
        many, few = run(SMALL, 100, kind), run(SMALL, 10, kind)
        yield Row("Streaming", f"100 {name}, {_text(SMALL)}", many, few, "Ten times 10", 0.1)
    ours, in_turn = run((4000, 3000), 8), run((4000, 3000), 8, "in turn")
    yield Row("Decoding ahead", "8 photos, 4000x3000", ours, in_turn, "Decoding in turn", 1, 1e-4)


def start(folder: Path) -> Iterator[Row]:
    bare = partial(counting.process, folder, "import torch")
    for name, arguments in (("--help", "'--help'"), ("count", "'count', {photo}")):
        code = f"import mmdgcl.cli.main as m; raise SystemExit(m.main([{arguments}]))"
        ours, size = partial(counting.process, folder, code), _text(USUAL) * (name == "count")
        yield Row(f"`mmdgcl {name}`, cold", size, ours, bare, "`import torch`", whole_process=True)


def groups() -> dict:
    """Those that can run here."""
    needing_yardstick = (count, train) if os.environ.get("MMDGCL_YARDSTICK") else ()
    others = detector, ewc, score, target, stream, start
    return {group.__name__: group for group in (*needing_yardstick, *others)}
