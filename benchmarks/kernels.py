"""`python -m benchmarks.kernels`: the share of a user's wait that each rewrite saves.

Each is switched off alone. It needs MMDGCL_YARDSTICK and MMDGCL_DATA.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F

from benchmarks import counting, detection, runtimes
from mmdgcl.accel import convolution, hardware, layers, matmul, mpcount, rewrites, winograd
from mmdgcl.compat.patching import replaced
from mmdgcl.models.counting import CrowdCounter

SIZE = (1024, 768)


def ready(name: str, folder: Path) -> Callable[[], float]:
    return partial(runtimes.answering(name, name), runtimes.photos(name, folder, SIZE, 1)[0])


def int8_alone(folder: Path, size: tuple[int, int], gate: float | None) -> Callable[[], Any]:
    """`int8` as on a CPU with VNNI and no bfloat16, the only kind on which it is not `auto`."""
    work, has = counting.count(folder, size, "int8", gate), hardware._cpu_has
    return replaced(hardware, "_cpu_has", lambda name: name == "vnni" and has(name))(work)


def never(*_: Any) -> bool:
    return False


def unfused(weight: Any, bias: Any, padding: Any, stride: Any = 1, *form: Any) -> Callable:
    weight = weight.contiguous(memory_format=torch.channels_last)

    def convolve(maps: Any, relu: bool = False) -> Any:
        result = F.conv2d(maps, weight, bias, stride, padding, *form)
        return result.relu_() if relu else result

    return convolve


WORKS = {
    "Bundled counter": partial(ready, "bundled"),
    "Bundled detector": partial(ready, "bundled_detector"),
    "`detr_r50`": partial(ready, "detr_r50"),
    "MPCount": partial(counting.count, size=SIZE, precision="auto"),
    "MPCount, `fp32`": partial(counting.count, size=SIZE, precision="fp32"),
    "MPCount, `fp32`, 320x240": partial(counting.count, size=(320, 240), precision="fp32"),
    "MPCount, gate 90% shut": partial(counting.count, size=SIZE, precision="auto", open_share=0.1),
    "MPCount, no bfloat16": partial(int8_alone, size=SIZE, gate=1.0),
    "Bundled counter, no bfloat16": partial(int8_alone, size=SIZE, gate=None),
    "The same, 320x240": partial(int8_alone, size=(320, 240), gate=None),
    "Faster R-CNN": partial(detection.detect, size=(416, 320), stock=False),
}
# The rewrite, the work, and what switches it off.
SWITCHES = [
    ("Packed, fused convolutions", "MPCount, `fp32`, 320x240", (convolution, "_fused", unfused)),
    ("ConvNeXt's MLP", "Bundled counter", (layers, "_is_plain_convnext_block", never)),
    ("int8 convolutions", "MPCount", (rewrites, "rewrite_in_int8", never)),
    *(
        ("`int8` in place of `auto`", work, (rewrites, "rewrite_in_int8", never))
        for work in ("MPCount, no bfloat16", "Bundled counter, no bfloat16", "The same, 320x240")
    ),
    ("Winograd", "MPCount, `fp32`", (winograd, "is_quicker", never)),
    ("MPCount's order and bands", "MPCount", (rewrites, "rewrite_mpcount", never)),
    ("The gate first", "MPCount, gate 90% shut", (mpcount, "_gate_first", CrowdCounter.maps)),
    ("ResNet's folded blocks", "`detr_r50`", (rewrites, "rewrite_detector", never)),
    ("GFL's input and decoding", "Bundled detector", (rewrites, "rewrite_detector", never)),
    ("Matmuls by oneDNN", "Faster R-CNN", (matmul, "onednn_is_quicker", never)),
]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.kernels", description=__doc__)
    parser.add_argument("--seconds", type=float, default=12, help="for each row")
    args = parser.parse_args()
    print("| Rewrite | Work | Without | With | Saved |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for rewrite, name, switch in SWITCHES:
            works, times, end = {}, ([], []), np.inf
            while time.monotonic() < end:
                for on in (False, True):
                    with ExitStack() if on else replaced(*switch):
                        if on not in works:
                            works[on] = WORKS[name](Path(folder))
                            works[on]()
                            end = time.monotonic() + args.seconds
                        start = time.perf_counter()
                        works[on]()
                        times[on].append(time.perf_counter() - start)
            without, with_it = np.median(times, 1)
            saved = 1 - np.median(np.divide(times[True], times[False]))
            figures = f"{without:.3g} s | {with_it:.3g} s | {saved:.0%}"
            print(f"| {rewrite} | {name} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
