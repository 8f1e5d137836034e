import json

import numpy as np
import pytest
from fixtures.media import save_photo
from mmengine.config import Config

from mmdgcl.apis.browse import browse
from mmdgcl.errors import MissingDataError
from mmdgcl.io.media.images import read_image


def detection_config(folder):
    dataset = dict(
        type="CocoPedestrianDataset",
        data_root=str(folder),
        ann_file="labels.json",
        pipeline=[
            dict(type="LoadUprightImage"),
            dict(type="mmdet.LoadAnnotations"),
            dict(type="mmdet.RandomFlip", prob=1.0),
            dict(type="mmdet.PackDetInputs"),
        ],
    )
    return Config(dict(default_scope="mmdgcl", train_dataloader=dict(dataset=dataset)))


def test_boxes_are_drawn_before_and_after_the_pipeline(tmp_path):
    save_photo(tmp_path / "a.png", np.full((100, 200, 3), (120, 0, 0), np.uint8))
    labels = {
        "images": [{"id": 1, "file_name": "a.png", "height": 100, "width": 200}],
        "annotations": [{"image_id": 1, "category_id": 1, "bbox": [20, 30, 40, 60]}],
        "categories": [{"id": 1, "name": "person"}],
    }
    (tmp_path / "labels.json").write_text(json.dumps(labels))
    paths = browse(detection_config(tmp_path), tmp_path / "seen")
    for path, sides in zip(paths, [(20, 60), (140, 180)], strict=True):
        picture = read_image(path)
        assert picture[-1, 100].tolist() == pytest.approx([120, 0, 0], abs=8)
        drawn = np.flatnonzero(picture[60, :, 1] > 100)
        assert (drawn[0], drawn[-1]) == pytest.approx(sides, abs=1)


def test_a_data_set_that_is_not_on_disk(tmp_path):
    with pytest.raises(MissingDataError, match=r"labels\.json"):
        list(browse(detection_config(tmp_path), tmp_path))
