"""Generated inputs. Each is written once, into the run's folder."""

import json
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from mmdgcl.io.media.video import write_video

Size = tuple[int, int]  # width, height


def photo(folder: Path, size: Size) -> Path:
    """A JPEG of a crowd on an empty square, about a tenth of which it covers."""
    path = folder / "{}x{}.jpg".format(*size)
    if not path.exists():
        rng = np.random.RandomState(0)
        square = Image.fromarray(rng.randint(120, 136, (*size[::-1], 3), np.uint8))
        for x, y in (0.5 + rng.rand(size[0] * size[1] // 1000, 2) / 3) * size:
            colour = tuple(rng.randint(256, size=3).tolist())
            ImageDraw.Draw(square).ellipse((x - 5, y - 6, x + 5, y + 6), colour)
        square.save(path, quality=92)
    return path


def video(folder: Path, size: Size, frames: int) -> Path:
    path = folder / f"{frames}.mp4"
    if not path.exists():
        image = np.asarray(Image.open(photo(folder, size)))
        with write_video(path) as add:
            for index in range(frames):
                add(np.roll(image, 2 * index, 1), index / 25)
    return path


def heads(count: int, size: Size) -> np.ndarray:
    return (np.random.RandomState(0).rand(count, 2) * size).astype(np.float32)


def crowdhuman_files(folder: Path, images: int) -> tuple[Path, Path]:
    """Labels and results as dense as CrowdHuman's validation set: 29 and 87 boxes an image."""
    truth, results = folder / f"{images}.odgt", folder / f"{images}.json"
    if results.exists():
        return truth, results
    rng = np.random.RandomState(0)

    def boxes(count: int) -> np.ndarray:
        sizes = rng.uniform(40, 400, (count, 1)) * (0.41, 1)
        return np.hstack([rng.rand(count, 2) * ((1333, 800) - sizes), sizes])

    labels, records = [], []
    for index in range(images):
        people = boxes(29).round()
        near = np.tile(people, (2, 1))
        near += rng.normal(0, 0.06, near.shape) * np.tile(near[:, 2:], 2)
        found = np.vstack([near, boxes(29)]).round(2).tolist()
        scores = np.concatenate([rng.beta(5, 1, 29), rng.beta(1, 5, 58)]).tolist()
        labelled = [
            {"tag": "person" if n < 23 else "mask", "fbox": box, "vbox": box, "hbox": box}
            | {"extra": {"box_id": n}, "head_attr": {"ignore": 0, "occ": 0, "unsure": 0}}
            for n, box in enumerate(people.astype(int).tolist())
        ]
        labels.append(json.dumps({"ID": f"i{index}", "gtboxes": labelled}))
        found = [{"box": b, "score": s, "tag": 1} for b, s in zip(found, scores, strict=True)]
        records.append({"ID": f"i{index}", "width": 1333, "height": 800, "dtboxes": found})
    truth.write_text("\n".join(labels))
    results.write_text(json.dumps(records))
    return truth, results
