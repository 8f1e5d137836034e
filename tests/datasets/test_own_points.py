import json
from pathlib import Path

import numpy as np
import pytest
import torch
from fixtures.media import picture, save_photo

from mmdgcl.apis import CountInferencer
from mmdgcl.cli.main import main
from mmdgcl.datasets.own_points import PointsDataset
from mmdgcl.engine.config import CONFIG_ROOT
from mmdgcl.errors import InputError
from mmdgcl.io.media.images import read_image


def labelled(folder, *names):
    for name in names:
        save_photo(folder / f"{name}.jpg")
        (folder / f"{name}.txt").write_text("10 20")
    return folder


def stems(folder, part=None, **options):
    dataset = PointsDataset(data_root=str(folder), holdout=part and dict(part=part), **options)
    return {Path(dataset.get_data_info(i)["img_path"]).stem for i in range(len(dataset))}


def test_a_photo_keeps_its_side_when_others_come_and_go(tmp_path):
    names = {f"{i:02}" for i in range(40)}
    folder = labelled(tmp_path / "first", *names)
    train, val = stems(folder, "train"), stems(folder, "val")
    assert 2 < len(val) < 16 and train == names - val and stems(folder) == names
    assert stems(folder, "val", prefer_test=True) == val

    folder = labelled(folder.rename(tmp_path / "moved"), "000", "new")
    for path in folder.glob("00.*"):
        path.unlink()
    assert stems(folder, "val") & names == val - {"00"}
    dataset = PointsDataset(data_root=str(folder), holdout=dict(part="train"))
    assert 2 < len(dataset.split_again()[1]) < 16


def test_subfolders_make_the_split(tmp_path):
    labelled(tmp_path, "train/a", "train/b", "Test/c")
    assert stems(tmp_path, "train") | stems(tmp_path, "val") == {"a", "b"}
    assert stems(tmp_path, "val", prefer_test=True) == {"c"}
    labelled(tmp_path, "valid/d")
    assert (stems(tmp_path, "train"), stems(tmp_path, "val")) == ({"a", "b"}, {"d"})


def test_a_missing_label_file_stops_the_run(tmp_path):
    labelled(tmp_path, "a")
    save_photo(tmp_path / "b.jpg")
    save_photo(tmp_path / "c.jpg")
    with pytest.raises(InputError, match=r"b\.jpg: no labels.*mmdgcl check.* 2 faults"):
        stems(tmp_path)


@pytest.fixture
def example(tmp_path, monkeypatch):
    """The example config, beside rotated black photos with heads at (100, 60), or nobody."""
    monkeypatch.chdir(tmp_path)
    for name, rows in {"train/a": "100 60\n100 60", "train/b": "", "val/c": "100 60"}.items():
        save_photo(tmp_path / f"my_photos/{name}.jpg", picture(96, 128) * 0, orientation=6)
        (tmp_path / f"my_photos/{name}.txt").write_text(rows)
    Path("mine.py").write_text((CONFIG_ROOT / "own_data/example.py").read_text())
    return "mine.py"


def test_browse_draws_the_labels_where_they_are(example, capsys):
    assert main(["browse", example, "--out-dir", "seen"]) == 0
    names = ["0-a.jpg.labels.jpg", "0-a.jpg.sample.jpg", "1-b.jpg.labels.jpg", "1-b.jpg.sample.jpg"]
    assert sorted(path.name for path in Path("seen/train").iterdir()) == names
    marked, empty = (read_image(f"seen/train/{name}")[40:].max(2) > 100 for name in names[::2])
    assert np.argwhere(marked).mean(0) == pytest.approx([60 - 40, 100], abs=1.5)
    assert not empty.any()


def test_the_example_fine_tunes_the_bundled_counter(example):
    options = [
        "train_cfg.max_epochs=1",
        "train_dataloader.batch_sampler.steps=2",
        "train_dataloader.total_batch_size=2",
        "model.data_preprocessor.size_range=(96,128)",
    ]
    assert main(["train", example, "--cfg-options", *options]) == 0
    tuned = CountInferencer("work_dirs/mine/best_own_mae_epoch_1.pth")
    error = abs(tuned("my_photos/val/c.jpg")[0].count - 1)
    metrics = json.loads(Path("work_dirs/mine/metrics.json").read_text())
    assert metrics["own/mae"] == pytest.approx(error, rel=0.05, abs=0.05)
    # Two small steps from the bundled weights.
    models = tuned.engine.model, CountInferencer().engine.model
    after, before = (torch.cat([p.flatten() for p in model.parameters()]) for model in models)
    assert 0 < (after - before).norm() < 0.01 * before.norm()
