"""NWPU-Crowd, UCF_CC_50, Mall and Beijing-BRT, on tiny trees in their layouts."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from fixtures.box import write_blank
from fixtures.counting import ROOT, write_scene
from scipy.io import savemat

from mmdgcl.apis import CountInferencer, load_config
from mmdgcl.errors import InputError, MissingDataError
from mmdgcl.io.points.folder import scan_point_folder
from mmdgcl.registry import DATASETS


def counts(kind, root, **options):
    dataset = DATASETS.build(dict(type=f"mmdgcl.{kind}Dataset", data_root=str(root), **options))
    infos = map(dataset.get_data_info, range(len(dataset)))
    return {Path(info["img_path"]).stem: len(info["points"]) for info in infos}


def scene(image, labels, key, heads):
    write_blank(image, (16, 16))
    labels.parent.mkdir(parents=True, exist_ok=True)
    savemat(labels, {key: np.full((heads, 2), 9.0)})


def test_nwpu_and_its_submission(tmp_path, monkeypatch):
    for n in 1, 2, 3:
        scene(
            tmp_path / f"images_part{n}/000{n}.jpg",
            tmp_path / f"mats/000{n}.mat",
            "annPoints",
            n - 1,
        )
    write_scene(image := tmp_path / "images_part5/3610.jpg", 0, 5)
    for split, rows in dict(train="0001 1 0\n0003 2 1\n", val="0002 1 1\n", test="3610\n").items():
        (tmp_path / f"{split}.txt").write_text(rows)
    assert counts("NWPUCrowd", tmp_path, split="train") == {"0001": 0, "0003": 2}
    assert counts("NWPUCrowd", tmp_path, split="val") == {"0002": 1}
    with pytest.raises(InputError, match="nwpu_submission"):
        counts("NWPUCrowd", tmp_path, split="test")
    monkeypatch.setattr("sys.argv", ["", str(tmp_path), str(tmp_path / "out.txt")])
    runpy.run_path(str(ROOT / "tools/nwpu_submission.py"), run_name="__main__")
    number, count = (tmp_path / "out.txt").read_text().split()
    assert number == "3610"
    assert float(count) == pytest.approx(CountInferencer()(image)[0].count, abs=0.01)


def test_the_documented_folds_never_validate_on_the_scored_one(tmp_path, monkeypatch):
    monkeypatch.setenv("MMDGCL_DATA", str(tmp_path))
    root, scored = tmp_path / "UCF_CC_50", []
    for n in range(1, 51):
        scene(root / f"{n}.jpg", root / f"{n}_ann.mat", "annPoints", n)
    sweep = load_config("mpcount/table_ucf_cc_50", check=False).sweep
    for changes in sweep.rows.values():
        cfg = load_config(sweep.base, dict(changes), check=False)
        sets = (
            cfg.train_dataloader.dataset,
            cfg.val_dataloader.domains.ucf,
            cfg.test_dataloader.domains.ucf,
        )
        keys = "fold", "split", "holdout"
        train, val, test = (
            counts("UCFCC50", s.data_root, **{k: s.get(k) for k in keys}) for s in sets
        )
        assert list(map(len, (train, val, test, train | val | test))) == [32, 8, 10, 50]
        scored += test.values()
    assert sorted(scored) == list(range(1, 51))


def test_mall(tmp_path, monkeypatch):
    monkeypatch.setattr(DATASETS.get("MallDataset"), "TRAINING_FRAMES", 2)
    frames = np.empty((1, 3), object)
    for n in 1, 2, 3:
        write_blank(tmp_path / f"frames/seq_{n:06}.jpg", (16, 16))
        frames[0, n - 1] = {"loc": np.full((n, 2), 9.0)}
    savemat(tmp_path / "mall_gt.mat", {"frame": frames, "count": [[1], [2], [3]]})
    assert counts("Mall", tmp_path, split="train", holdout=dict(part="val")) == {"seq_000002": 2}
    assert counts("Mall", tmp_path, split="test") == {"seq_000003": 3}
    assert list(map(len, scan_point_folder(tmp_path).points.values())) == [1, 2, 3]


def test_beijing_brt(tmp_path):
    name = "1-20160620091226"
    scene(tmp_path / f"test/frame/{name}.jpg", tmp_path / f"test/ground_truth/{name}.mat", "loc", 4)
    assert counts("BeijingBRT", tmp_path, split="test") == {name: 4}


@pytest.mark.parametrize("kind", ["NWPUCrowd", "UCFCC50", "Mall", "BeijingBRT"])
def test_a_missing_set_says_what_belongs_there(tmp_path, kind):
    with pytest.raises(MissingDataError, match="as downloaded"):
        counts(kind, tmp_path, split="train", **{"fold": 1} if kind == "UCFCC50" else {})
