import shutil

import numpy as np
import pytest
from fixtures.counting import write_scene, write_shanghaitech
from hypothesis import given
from hypothesis import strategies as st
from mmengine.dataset import Compose, DefaultSampler
from mmengine.registry import DefaultScope

from mmdgcl.datasets.crowds import ShanghaiTechDataset, UCFQNRFDataset
from mmdgcl.datasets.samplers import FullBatchSampler
from mmdgcl.datasets.transforms import formatting, geometric, negatives, photometric
from mmdgcl.engine.config import load_config
from mmdgcl.errors import InputError, MissingDataError


def counts(dataset):
    infos = map(dataset.get_data_info, range(len(dataset)))
    return {info["img_path"].rpartition("/")[2]: len(info["points"]) for info in infos}


def part_a(root, **kwargs):
    return ShanghaiTechDataset("A", "train", data_root=str(root / "ShanghaiTech"), **kwargs)


@pytest.mark.parametrize("spelling", [("part_A", "ground-truth"), ("part_A_final", "ground_truth")])
def test_both_spellings_are_read_and_left_alone(tmp_path, spelling):
    folder = write_shanghaitech(tmp_path, "train", 2, *spelling)
    for stray in ("Thumbs.db", "._IMG_1.jpg", "IMG_1.h5", "IMG_1 (copy).jpg"):
        (folder / "images" / stray).write_text("stray")
    before = set(tmp_path.rglob("*"))
    assert counts(part_a(tmp_path)) == {"IMG_1.jpg": 3, "IMG_2.jpg": 4}
    assert set(tmp_path.rglob("*")) == before


def test_missing_data_and_missing_labels_differ(tmp_path):
    with pytest.raises(MissingDataError, match=f"{tmp_path}.*GT_IMG_n.mat"):
        part_a(tmp_path)
    (write_shanghaitech(tmp_path, "train", 2) / "ground-truth/GT_IMG_2.mat").unlink()
    with pytest.raises(InputError, match=r"IMG_2\.jpg has no labels"):
        part_a(tmp_path)


def test_a_listed_validation_set(tmp_path):
    write_shanghaitech(tmp_path, "train", 4)
    listed = tmp_path / "val.txt"
    listed.write_bytes(b"\xef\xbb\xbfimg_2.JPG\r\n\r\ndata\\sta\\IMG_4.jpg \r\n")
    names = {
        part: list(counts(part_a(tmp_path, holdout=dict(part=part, val_list=str(listed)))))
        for part in ("train", "val")
    }
    assert names == {"train": ["IMG_1.jpg", "IMG_3.jpg"], "val": ["IMG_2.jpg", "IMG_4.jpg"]}
    listed.write_text("IMG_1.jpg\nIMG_9.jpg\n")
    with pytest.raises(InputError, match=r"val\.txt, line 2"):
        part_a(tmp_path, holdout=dict(part="val", val_list=str(listed)))


@pytest.mark.parametrize(
    ("part", "split", "images", "points"),
    [("A", "train", 300, 162_413), ("A", "test", 182, 78_862), ("B", "test", 316, 39_121)],
)
def test_real_totals(real_data, part, split, images, points):
    found = counts(ShanghaiTechDataset(part, split, data_root=str(real_data / "ShanghaiTech")))
    assert (len(found), sum(found.values())) == (images, points)


def test_the_authors_list(real_data):
    holdout = dict(part="train", val_list=str(real_data / "splits/sta_val.txt"))
    expected = (real_data / "splits/sta_train.txt").read_text().split()
    assert set(counts(part_a(real_data, holdout=holdout))) == set(expected)


def test_qnrf_with_a_real_label_file(real_data, tmp_path):
    import scipy.io

    folder = tmp_path / "UCF-QNRF_ECCV18/Test"
    write_scene(folder / "img_0001.jpg", 0, 0)
    labels = shutil.copy(real_data / "samples/qnrf_img_0001_ann.mat", folder / "img_0001_ann.mat")
    dataset = UCFQNRFDataset("test", data_root=str(tmp_path / "UCF-QNRF"))
    assert counts(dataset) == {"img_0001.jpg": len(scipy.io.loadmat(labels)["annPoints"])}


def test_four_images_fill_a_batch_of_sixteen():
    (batch,) = FullBatchSampler(DefaultSampler(range(4), seed=0), 16)
    assert sorted(batch) == sorted([0, 1, 2, 3] * 4)


@pytest.mark.parametrize(
    "transform",
    [
        geometric.FitShortSide((100, 110)),
        geometric.RescaleScene(0.7),
        geometric.RandomSceneCrop(64),
        geometric.RandomSceneCrop(128),
        geometric.RandomScaledCrop(64, (0.5, 2), focus=0.5),
        geometric.RandomSceneFlip(1),
    ],
)
@given(st.integers(0, 10_000))
def test_points_stay_on_their_heads(transform, seed):
    np.random.seed(seed)
    points = np.array([[10, 10], [45, 30], [80, 20], [20, 60], [70, 55]]) + 0.5
    image = np.zeros((70, 90, 3), np.uint8)
    for x, y in points.astype(int):
        image[y - 2 : y + 3, x - 2 : x + 3] = 255
    result = transform({"img": image, "points": points})
    columns, rows = result["points"].astype(int).T
    assert (result["img"][rows, columns] > 200).all()


@given(st.integers(0, 10_000))
def test_an_empty_region_drops_exactly_the_heads_that_it_covers(seed):
    np.random.seed(seed)
    image = np.random.randint(0, 256, (32, 32, 3), np.uint8)
    points = np.mgrid[:32, :32].reshape(2, -1).T + 0.5
    result = negatives.RandomEmptyRegion(1)({"img": image, "points": points})
    untouched = np.argwhere((result["img"] == image).all(2).T) + 0.5
    assert result["points"].tolist() == untouched.tolist()


@pytest.mark.parametrize("kind", photometric._Photometric.__subclasses__())
def test_photometry_changes_only_a_copy(kind):
    np.random.seed(0)
    image = np.random.randint(0, 256, (24, 32, 3), np.uint8)
    before = image.copy()
    result = kind(prob=1)({"img": image})["img"]
    assert result.shape == image.shape and result.dtype == np.uint8
    assert (result != before).any() and (image == before).all()


def test_a_point_outside_the_image_still_counts(tmp_path):
    write_scene(tmp_path / "a.jpg", 0, 0)
    scene = {"img_path": str(tmp_path / "a.jpg"), "points": np.array([[-2, 5], [95, 70.0]])}
    result = geometric.RandomSceneCrop(96)(formatting.LoadScene()(scene))
    assert len(result["points"]) == 2


def test_mpcounts_pipeline_gives_two_views_and_their_target(tmp_path):
    points = write_scene(tmp_path / "a.jpg", 0, 40)
    with DefaultScope.overwrite_default_scope("mmdgcl"):
        pipeline = Compose(load_config("mpcount/vgg16_sha").train_dataloader.dataset.pipeline)
    np.random.seed(0)
    packed = pipeline({"img_path": str(tmp_path / "a.jpg"), "points": points})
    sample = packed["data_samples"]
    assert packed["inputs"].shape == (2, 3, 320, 320)
    assert (packed["inputs"][0] != packed["inputs"][1]).any()
    assert 0 < sample.gt_count < 40
    assert float(sample.gt_density.sum()) == pytest.approx(sample.gt_count, rel=1e-5)
