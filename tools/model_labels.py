"""Labels ShanghaiTech's training photos with DETR's boxes, checked against their head points.

The bundled detector learns from the boxes, and the bundled counter from the head sizes. It writes
COCO JSON, in which a person without a box is an ignore region and each image lists its `heads` as
x, y and size.
"""

import argparse
import json
import os
from pathlib import Path

import cv2
import numpy as np
import torch
from mmdet.structures import DetDataSample
from tqdm import tqdm

from mmdgcl.accel import optimize
from mmdgcl.apis import load_model
from mmdgcl.datasets.crowds import ShanghaiTechDataset
from mmdgcl.datasets.transforms.geometric import inside
from mmdgcl.functional.model_labels import Window, label_image
from mmdgcl.io.atomic import atomic_path
from mmdgcl.io.boxes import to_xywh
from mmdgcl.io.media.images import read_image


@torch.inference_mode()
def look(model: torch.nn.Module, image: np.ndarray, bounds: tuple, side: int) -> Window:
    """Return the people in a part of an image, scaled to fit `side` and four thirds of it."""
    left, top, right, bottom = bounds
    part = image[top:bottom, left:right, ::-1]
    height, width = part.shape[:2]
    scale = min(side / min(height, width), side * 4 / 3 / max(height, width))
    part = cv2.resize(part, (round(width * scale), round(height * scale)))
    scales = part.shape[1] / width, part.shape[0] / height
    sample = DetDataSample(metainfo={"img_shape": part.shape[:2], "scale_factor": scales})
    batch = {"inputs": [torch.from_numpy(part).permute(2, 0, 1)], "data_samples": [sample]}
    found = model.test_step(batch)[0].pred_instances.cpu()
    found = found[found.labels == 0]
    return Window(bounds, found.bboxes.numpy() + np.tile((left, top), 2), found.scores.numpy())


def windows(model: torch.nn.Module, image: np.ndarray, heads: np.ndarray, part: str) -> list:
    """Look at the whole image and, as DETR has only 100 queries, at part B's busy quarters."""
    height, width = image.shape[:2]
    seen = [look(model, image, (0, 0, width, height), 768 if part == "B" else 640)]
    across, down = int(0.58 * width) + 1, int(0.58 * height) + 1
    for top in (0, int(0.42 * height)) if part == "B" else ():
        for left in (0, int(0.42 * width)):
            if inside(heads, left, top, across, down).sum() >= 20:
                bounds = left, top, min(left + across, width), min(top + down, height)
                seen.append(look(model, image, bounds, 600))
    return seen


def label_part(model: torch.nn.Module, root: Path, part: str, limit: int | None) -> dict:
    """Return one part's labels as COCO data."""
    scenes = ShanghaiTechDataset(part, "train", data_root=str(root)).load_scenes()
    images, boxes = [], []
    for index, (path, heads) in enumerate(tqdm(sorted(scenes, key=lambda s: s.path)[:limit])):
        image = read_image(path)
        height, width = image.shape[:2]
        labels = label_image(windows(model, image, heads, part), heads, (height, width))
        name = path.relative_to(root).as_posix()
        sized = np.c_[heads, labels.head_sizes].round(1).tolist()
        images.append(dict(id=index, file_name=name, width=width, height=height, heads=sized))
        ignored = np.r_[~labels.found, np.ones(len(labels.headless), bool)].tolist()
        xywh = to_xywh(np.vstack([labels.xyxy, labels.headless])).round(1).tolist()
        for bbox, ignore in zip(xywh, ignored, strict=True):
            if not ignore or bbox[3] >= 16:
                about = dict(id=len(boxes), image_id=index, category_id=1)
                boxes.append(dict(about, bbox=bbox, iscrowd=int(ignore)))
    return dict(images=images, annotations=boxes, categories=[dict(id=1, name="person")])


def main() -> None:
    data = Path(os.environ.get("MMDGCL_DATA", "data"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out-dir", type=Path, default=data / "model_labels")
    parser.add_argument("--limit", type=int, help="label only so many photos of each part")
    args = parser.parse_args()
    model = load_model("detr_r50")[0]
    model = optimize(model.to("cuda" if torch.cuda.is_available() else "cpu"), "auto")
    for part in "AB":
        labels = label_part(model, data / "ShanghaiTech", part, args.limit)
        with atomic_path(args.out_dir / f"part_{part}.json") as partial:
            partial.write_text(json.dumps(labels))


if __name__ == "__main__":
    main()
