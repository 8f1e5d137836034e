import shutil
from pathlib import Path

import numpy as np
import pytest
from fixtures.public_set import write_jhu
from hypothesis import given
from hypothesis import strategies as st

from mmdgcl.datasets.crowds import JHUCrowdDataset
from mmdgcl.errors import InputError, MissingDataError
from mmdgcl.io.labels.jhu import read_image_labels, read_jhu_points


@pytest.fixture
def root(tmp_path):
    return write_jhu(tmp_path)


def heads(root, **options):
    dataset = JHUCrowdDataset(data_root=str(root), **options)
    infos = map(dataset.get_data_info, range(len(dataset)))
    return {int(Path(info["img_path"]).stem): len(info["points"]) for info in infos}


def test_an_official_split_with_an_empty_image(root):
    assert heads(root, split="train") == {1: 0, 2: 1, 3: 2, 4: 3, 5: 4}


@pytest.mark.parametrize(
    ("domain", "images"),
    [
        ("stadium", {1, 4, 6, 9, 11, 14}),
        ("Street", {2, 3, 7, 8, 12, 13}),
        ("snow", {2, 4, 7, 9, 12, 14}),
        ("fog", {3, 5, 8, 10, 13, 15}),
    ],
)
def test_a_domain_pools_the_splits_and_a_seed_cuts_it(root, domain, images):
    assert set(heads(root, domain=domain)) == images
    train, val = (set(heads(root, domain=domain, holdout=dict(part=p))) for p in ("train", "val"))
    assert (len(train), len(val), train | val) == (5, 1, images)


def test_the_users_lists(root):
    (root / "snow_val.txt").write_text("test/0012.jpg\r\ntrain/0002.jpg\r\n")
    (root / "snow_train.txt").write_text("val/0007.jpg\n")
    val, train = (
        {f"{part}_list": str(root / f"{{domain}}_{part}.txt")} for part in ("val", "train")
    )

    def part(name, **lists):
        return set(heads(root, domain="snow", holdout=dict(part=name, **lists)))

    assert (part("val", **val), part("train", **val)) == ({2, 12}, {4, 7, 9, 14})
    assert (part("val", **val, **train), part("train", **val, **train)) == ({2, 12}, {7})
    assert part("val", **train) == {2, 4, 9, 12, 14}
    with pytest.raises(InputError, match="is in both"):
        part("train", **val, train_list=val["val_list"])


@pytest.mark.parametrize(
    ("lost", "message"),
    [
        ("val", "three splits are pooled"),
        ("val/images/0007.jpg", "lists image 0007"),
        ("val/gt/0007.txt", "has no labels"),
    ],
)
def test_a_partial_download_is_not_taken_for_a_smaller_domain(root, lost, message):
    shutil.move(root / lost, root.parent / "lost")
    with pytest.raises(InputError, match=message) as error:
        heads(root, domain="snow")
    assert error.type is not MissingDataError


def test_an_absent_set_and_an_unknown_domain(root, tmp_path):
    with pytest.raises(MissingDataError, match="image_labels"):
        heads(tmp_path / "elsewhere/jhu", domain="snow")
    # The scene called "Rain" is foggy.
    with pytest.raises(InputError, match="No image"):
        heads(root, domain="rain")


@pytest.mark.parametrize("row", ["0002,5,street,4,0", "0002,5,street", "x,5,mall,0,0", "1,5,a,0,0"])
def test_a_bad_row_is_named(tmp_path, row):
    (tmp_path / "labels.txt").write_text(f"0001,5,street,0,0\n{row}\n")
    with pytest.raises(InputError, match=r"labels\.txt, line 2"):
        read_image_labels(tmp_path / "labels.txt")


def test_a_table_that_a_spreadsheet_saved(tmp_path):
    text = '\ufeffLabels\r\nid;n;scene\r\n\r\n12;"7,139"; Stadium ;3;0;\r\n'
    (tmp_path / "labels.txt").write_bytes(text.encode())
    assert read_image_labels(tmp_path / "labels.txt") == {12: ("stadium", "snow")}


@given(st.lists(st.tuples(st.integers(0, 9999), st.integers(0, 9999)), max_size=8))
def test_points_are_the_first_two_columns(tmp_path_factory, points):
    path = tmp_path_factory.getbasetemp() / "0001.txt"
    path.write_text("".join(f"{x} {y} 12 14 2 0\n" for x, y in points))
    np.testing.assert_array_equal(read_jhu_points(path), np.reshape(points, (-1, 2)))


@pytest.mark.parametrize("domain", ["stadium", "street", "snow", "fog"])
def test_the_real_labels_give_the_domains_of_the_authors_lists(real_data, domain):
    table = real_data / "samples/jhu_image_labels.txt"
    listed = " ".join(p.read_text() for p in real_data.glob(f"splits/jhu_{domain}_*.txt")).split()
    expected = {int(Path(name).stem) for name in listed if name.startswith("train/")}
    labels = read_image_labels(table)
    assert len(labels) == 2272
    assert {number for number, label in labels.items() if label.is_of(domain)} == expected
