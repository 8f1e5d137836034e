"""Drawn street scenes with exact labels, for the demo."""

import json
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

# The mean colours of the ground and of clothes.
LIGHTS = {
    "day": ((190, 190, 175), (70, 70, 100)),
    "fog": ((185, 190, 200), (125, 130, 150)),
    "dusk": ((150, 115, 95), (190, 60, 40)),
}


def draw_scene(
    rng: np.random.RandomState, light: str, size_wh: tuple[int, int], heights: np.ndarray
) -> tuple[Image.Image, np.ndarray]:
    """Return a generated image of people of the given heights, and their (people, 4) xywh boxes."""
    ground, clothes = LIGHTS[light]

    def near(colour: tuple[int, ...], spread: float) -> tuple[int, ...]:
        return tuple(np.clip(colour + rng.normal(0, spread, 3), 0, 255).astype(int).tolist())

    image = Image.new("RGB", size_wh, near(ground, 8))
    canvas = ImageDraw.Draw(image)
    for x, y, w, h in rng.rand(8, 4) * (*size_wh, 30, 70):
        canvas.rectangle((x, y, x + w, y + h), fill=near(clothes if w < 10 else ground, 20))
    sizes = np.stack([0.4 * heights, heights], 1)
    boxes = np.hstack([rng.rand(len(sizes), 2) * (size_wh - sizes), sizes])
    for x, y, w, h in boxes[np.argsort(boxes[:, 1])]:
        for left in (x + 0.15 * w, x + 0.58 * w):
            canvas.rectangle((left, y + h / 2, left + 0.27 * w, y + h), fill=near(clothes, 12))
        canvas.ellipse((x, y + 0.2 * h, x + w, y + 0.65 * h), fill=near(clothes, 20))
        canvas.ellipse((x + w / 4, y, x + 0.75 * w, y + 0.2 * h), fill=near(clothes, 10))
    noisy = np.asarray(image) + rng.normal(0, 4, (*size_wh[::-1], 3))
    return Image.fromarray(noisy.clip(0, 255).astype(np.uint8)), boxes


def write_crowds(folder: Path, light: str, images: int, seed: int) -> None:
    """Write generated photos of 5 to 60 small people, each with a text file of head points."""
    rng = np.random.RandomState(seed)
    folder.mkdir(parents=True, exist_ok=True)
    for index in range(images):
        image, boxes = draw_scene(rng, light, (320, 240), rng.uniform(24, 36, rng.randint(5, 61)))
        image.save(folder / f"{index:03d}.jpg", quality=92)
        np.savetxt(folder / f"{index:03d}.txt", boxes[:, :2] + boxes[:, 2:] * (0.5, 0.1), "%.1f")


def write_pedestrians(folder: Path, light: str, images: dict[str, int], seed: int) -> None:
    """Write generated photos of one to three people to `images/`, and each split's COCO file."""
    rng = np.random.RandomState(seed)
    (folder / "images").mkdir(parents=True, exist_ok=True)
    for split, number in images.items():
        coco: dict[str, list] = {"images": [], "annotations": []}
        for index in range(number):
            image, boxes = draw_scene(
                rng, light, (192, 128), rng.uniform(52, 90, rng.randint(1, 4))
            )
            name = f"{split}_{index:03d}.jpg"
            image.save(folder / "images" / name, quality=92)
            coco["images"].append({"id": index, "file_name": name, "width": 192, "height": 128})
            for box in boxes.round(1).tolist():
                ids = {"id": len(coco["annotations"]) + 1, "image_id": index, "category_id": 1}
                coco["annotations"].append({**ids, "bbox": box})
        coco["categories"] = [{"id": 1, "name": "person"}]
        (folder / f"{split}.json").write_text(json.dumps(coco))
