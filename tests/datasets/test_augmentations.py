"""Transforms that move, cover or replace people keep their labels true."""

import numpy as np
import pytest
from fixtures.media import save_photo

from mmdgcl import compat
from mmdgcl.datasets.transforms import geometric, negatives
from mmdgcl.datasets.transforms.person_crop import RandomPersonCrop
from mmdgcl.errors import InputError

HEADS = np.array([(40.5, 50.5), (150.5, 60.5), (100.5, 160.5)])


def scene():
    """Each head is a square of its own primary colour, as large as its stated size."""
    image, sizes = np.zeros((200, 200, 3), np.uint8), np.array([9.0, 15.0, 25.0])
    for channel, ((x, y), size) in enumerate(zip(HEADS, sizes, strict=True)):
        left, top, right, bottom = np.int_([x, y, x, y] + size / 2 * np.array([-1, -1, 1, 1]))
        image[top:bottom, left:right, channel] = 255
    return {"img": image, "points": HEADS, "head_sizes": sizes}


@pytest.mark.parametrize(
    "transform",
    [
        geometric.RandomSceneRotation(prob=1, degrees=180),
        geometric.RandomHeadCrop(size=160, head_sizes=(20, 40)),
        geometric.RandomScaledCrop(size=160, scale_range=(0.8, 1.5), stretch=1),
    ],
)
def test_points_and_sizes_follow_the_picture(transform):
    np.random.seed(0)
    checked = 0
    for _ in range(30):
        out = transform(scene())
        for point, size in zip(out["points"], out["head_sizes"], strict=True):
            if size < min(*point, *(len(out["img"]) - point)):
                x, y = point.astype(int)
                rows, columns = np.nonzero(out["img"][..., out["img"][y, x].argmax()] > 127)
                assert (columns.mean() + 0.5, rows.mean() + 0.5) == pytest.approx(point, abs=0.7)
                assert len(rows) ** 0.5 == pytest.approx(size, abs=1.2)
                checked += 1
    assert checked > 5


def test_clutter_drops_the_heads_that_it_covers_and_no_others(tmp_path):
    save_photo(tmp_path / "wall.jpg")
    clutter = negatives.RandomClutter(prob=0.5, photos=str(tmp_path), scatter=1)
    np.random.seed(0)
    before, numbers = scene(), set()
    columns, rows = HEADS.astype(int).T
    for _ in range(40):
        out = clutter(before)
        shown = (out["img"][rows, columns] == before["img"][rows, columns]).all(1)
        assert out["points"].tolist() == HEADS[shown].tolist()
        assert out["head_sizes"].tolist() == before["head_sizes"][shown].tolist()
        numbers.add(shown.sum())
    assert numbers >= {0, 3}


def test_a_folder_without_photos_is_named(tmp_path):
    with pytest.raises(InputError, match=r"No photos in .*put some"):
        negatives.RandomClutter(prob=1, photos=str(tmp_path))(scene())


def test_a_person_crop_shows_its_box_at_the_wanted_height():
    compat.install()
    from mmdet.structures.bbox import HorizontalBoxes

    image = np.zeros((400, 600, 3), np.uint8)
    image[150:250, 280:320] = 255
    crop = RandomPersonCrop((128, 160), heights=(80, 80), background=0)
    np.random.seed(0)
    for _ in range(10):
        labels = {"gt_bboxes_labels": np.zeros(1, int), "gt_ignore_flags": np.zeros(1, bool)}
        out = crop({"img": image, "gt_bboxes": HorizontalBoxes([[280, 150, 320, 250]]), **labels})
        rows, columns = np.nonzero(out["img"][..., 0] > 127)
        drawn = columns.min(), rows.min(), columns.max() + 1, rows.max() + 1
        assert out["gt_bboxes"].numpy()[0] == pytest.approx(drawn, abs=1)
        assert drawn[3] - drawn[1] == pytest.approx(80, abs=1)
