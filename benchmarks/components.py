"""`python -m benchmarks.components CHECKPOINT...`: why one of MPCount's parts helps or harms.

It counts as in prediction, and then with each thing that only training has: the error mask, the
channel dropout, and the true patches as the gate. It reads training images of ShanghaiTech B, and
`places/platform`, in MMDGCL_DATA. Figures are means over the checkpoints, such as a row's seeds.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F

from mmdgcl.accel import optimize
from mmdgcl.accel.hardware import autocast
from mmdgcl.apis import load_config, load_model
from mmdgcl.compat.patching import in_scope
from mmdgcl.engine.loaders import build_dataset

IMAGES = 20


def scenes() -> dict[str, list[Any]]:
    """Return each set's images with a second view and a density map, at the working size."""
    cfg = load_config("mpcount/resnet18_sha_short")
    pipeline = [
        dict(type="LoadScene"),
        dict(type="FitShortSide", size_range=(512, 2048)),
        *cfg.train_dataloader.dataset.pipeline[-3:],
    ]
    tested, found = cfg.test_dataloader.domains, {}
    np.random.seed(0)
    for name, part in {"B": dict(tested.shb, split="train"), "platform": tested.platform}.items():
        with in_scope("mmdgcl"):
            images = build_dataset({**part, "pipeline": pipeline}, None)
        found[name] = [images[index * len(images) // IMAGES] for index in range(IMAGES)]
    return found


def ways(model: Any, views: torch.Tensor, truth: torch.Tensor) -> Iterator[tuple[str, Any]]:
    """Yield the name of each way to count, and its cells."""
    head, patches = model.density_head, model.patch_head
    feature, deepest = model.extract(views[:1])
    true = F.max_pool2d(truth, 16) > 0
    gate = None if patches is None else patches.is_open(patches(deepest))

    def gated(cells: torch.Tensor, gate: torch.Tensor | None) -> torch.Tensor:
        return cells if gate is None else cells * F.interpolate(gate.float(), cells.shape[2:])

    def dropped(feature: torch.Tensor) -> torch.Tensor:
        draws = (F.dropout2d(feature, model.feature_dropout.p) for _ in range(4))
        return sum(head(each, model.memory)[0] for each in draws) / 4

    cells = head(feature, model.memory)[0]
    yield "As in prediction", gated(cells, gate)
    yield "With dropout", gated(dropped(feature), gate)
    if model.error_mask is not None:
        masked = feature * model.error_mask(feature, model.extract(views[1:])[0])
        yield "With the mask", gated(head(masked, model.memory)[0], gate)
        yield "With both", gated(dropped(masked), gate)
    if patches is not None:
        yield "No gate", cells
    yield "True patches as the gate", gated(cells, true)


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.components", description=__doc__)
    parser.add_argument("checkpoints", nargs="+", metavar="CHECKPOINT")
    found, sets = defaultdict(lambda: defaultdict(list)), scenes()
    for path in parser.parse_args().checkpoints:
        model = optimize(load_model(path)[0].eval())
        torch.manual_seed(0)
        for name, images in sets.items():
            for scene in images:
                views, truth = scene["inputs"], scene["data_samples"].gt_density[None]
                margins = 0, -views.shape[3] % 16, 0, -views.shape[2] % 16
                with autocast("auto", "cpu"):
                    for way, cells in ways(model, F.pad(views, margins), F.pad(truth, margins)):
                        found[way][name].append((float(cells.sum()), float(truth.sum())))
    print("| | " + " | ".join(f"{name}: MAE | Bias" for name in sets) + " |")
    print("|---" * (1 + 2 * len(sets)) + "|")
    for way, by_set in found.items():
        pairs = (np.transpose(counts) for counts in by_set.values())
        cells = (f"{np.abs(n - t).mean():.1f} | {n.sum() / t.sum() - 1:+.0%}" for n, t in pairs)
        print(f"| {way} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
