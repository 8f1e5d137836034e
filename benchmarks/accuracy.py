"""`python -m benchmarks.accuracy [WEIGHTS]`: how far each precision moves MAE or MR^-2.

A counter is scored on ShanghaiTech's test sets, and a detector on all of IITD and Penn-Fudan.
"""

import argparse
import json
import os
import tempfile
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path

import numpy as np

from mmdgcl.apis import CountInferencer, DetectInferencer, evaluate_files, load_model
from mmdgcl.datasets.crowds import ShanghaiTechDataset
from mmdgcl.io.folders import natural_order

COLUMNS = "Set", "Images", "Precision", "Error", "Its change", "Mean change of a count"
ROOT = Path(os.environ.get("MMDGCL_DATA", "data"))
# The set, the precision, the error, and each image's count. float32 comes first.
Scored = Iterator[tuple[str, str, float, np.ndarray]]


def counted(weights: str | None, precisions: Sequence[str], every: int) -> Scored:
    for part in "AB":
        root = str(ROOT / "ShanghaiTech")
        scenes = ShanghaiTechDataset(part, "test", data_root=root, lazy_init=True).load_scenes()
        scenes = sorted(scenes, key=lambda scene: natural_order(str(scene.path)))[::every]
        true = np.array([len(scene.points_xy) for scene in scenes])
        for name in precisions:
            results = CountInferencer(weights, name, "cpu").stream([s.path for s in scenes])
            counts = np.array([result.count for result in results])
            yield f"{part}, MAE", name, np.abs(counts - true).mean(), counts


def detected(weights: str, precisions: Sequence[str]) -> Scored:
    detectors = {p: DetectInferencer(weights, precision=p, all_boxes=True) for p in precisions}
    for data, split in product(("iitd", "pennfudan"), ("train", "val")):
        truth, scored = ROOT / data / f"{split}.json", {}
        names = [Path(image["file_name"]).name for image in json.loads(truth.read_text())["images"]]
        for name, detector in detectors.items():
            results = detector([ROOT / data / "images" / each for each in names])
            with tempfile.TemporaryDirectory() as folder:
                lines = (json.dumps(result.record()) + "\n" for result in results)
                (path := Path(folder, "boxes.jsonl")).write_text("".join(lines))
                values = evaluate_files(truth, path, subsets=["reasonable", "all"]).values
            scored[name] = values, np.array([result.count for result in results])
        for subset, (name, (values, counts)) in product(("reasonable", "all"), scored.items()):
            yield f"{data} {split}, MR^-2 {subset}", name, values[subset], counts


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.accuracy", description=__doc__)
    parser.add_argument("weights", nargs="?", help="default: the bundled counter")
    parser.add_argument("--every", type=int, default=1, help="count IMG_1 and every Nth after it")
    parser.add_argument("--precisions", nargs="+", default=["auto"])
    args = parser.parse_args()
    precisions = ["fp32", *args.precisions]
    if getattr(load_model(args.weights)[0], "task", None) == "counting":
        scored = counted(args.weights, precisions, args.every)
    else:
        scored = detected(args.weights, precisions)
    print(f"| {' | '.join(COLUMNS)} |\n{'|---' * len(COLUMNS)}|")
    for data, name, error, counts in scored:
        if name == "fp32":
            before, exact = error, counts
        moved = np.abs(counts - exact).sum() / exact.sum()
        figures = f"{error:.2f} | {(error - before) / (before or 1):+.2%} | {moved:.2%}"
        print(f"| {data} | {len(counts)} | `{name}` | {figures} |", flush=True)


if __name__ == "__main__":
    main()
