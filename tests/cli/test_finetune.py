import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from fixtures.counting import ROOT
from fixtures.detector import write_domain
from fixtures.one_stage import HEAD, HEADS, tiny_detector
from fixtures.site import SIZE_WH, scene, write_disc_counter, write_frame
from fixtures.zone import save_labelme, shape

from mmdgcl.apis import CountInferencer, DetectInferencer, finetune_counter, load_model
from mmdgcl.checkpoint.models import save_safetensors
from mmdgcl.cli.main import main
from mmdgcl.continual.snapshot import Snapshot, carried_by
from mmdgcl.errors import InputError
from mmdgcl.experiments.site import labelled, tasks, training

# The tiny counter is mostly its first stage, and has no scale to spare.
OPTIONS = {
    "train_dataloader.batch_sampler.steps": 30,
    "train_dataloader.total_batch_size": 2,
    "optim_wrapper.optimizer.lr": 2e-3,
    "model.backbone.frozen_stages": -1,
}
ONE_STEP = OPTIONS | {"train_dataloader.batch_sampler.steps": 1}
QUICK = ["--size-range", "64", "64", "--cfg-options", *(f"{k}={v}" for k, v in OPTIONS.items())]


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def discs(tmp_path_factory):
    return write_disc_counter(tmp_path_factory.mktemp("counter") / "discs.safetensors")


@pytest.fixture
def trained_on(monkeypatch):
    """The frames of each training run."""
    runs, train = [], training.Trainer.train

    def noting(self, frames, *args):
        runs.append({frame.path.as_posix() for frame in frames})
        return train(self, frames, *args)

    monkeypatch.setattr(training.Trainer, "train", noting)
    return runs


def counts(weights, decoys=0, heads=12):
    counter = CountInferencer(weights)
    return np.array(
        [counter(np.array(scene(500 + i, heads, decoys)[0]))[0].count for i in range(12)]
    )


def rows_of(capsys):
    out, err = capsys.readouterr()
    return list(map(json.loads, out.splitlines())), err


def test_points_teach_a_site_and_only_its_training_frames(discs, trained_on, capsys):
    for number in (1, 2, 3, 9, 10, 11):
        write_frame(f"frames/train/north/{number}.png", number, 5 + number, decoys=10)
    ignored = [shape("ignore", [[0, 0], [24, 64]], "rectangle")]
    heads = write_frame("frames/test/north/1.png", 20, 12, 10, ignored)
    write_frame("frames/valid/north/1.png", 21, 9, 10)
    assert main(["finetune", "frames", "--weights", discs, "--json", *QUICK]) == 0
    (north, *apart), err = rows_of(capsys)
    assert trained_on == [
        {f"frames/train/north/{number}.png" for number in kept}
        for kept in ((3, 9, 10, 11), (1, 2, 10, 11), (1, 2, 3, 9))
    ]
    assert (north["camera"], north["trained_on"], north["held_out"]) == ("north", 6, 6)
    assert north["people"] == 11 and north["low"] < north["after"] < north["high"]
    assert north["after"] < 0.7 * north["before"] and north["verdict"] == "better"
    assert np.abs(counts("site.safetensors", decoys=10) - 12).mean() < 0.7 * north["before"]
    assert "Skipped 0 inputs" in err and "forgetting" not in err

    test, val = sorted(apart, key=lambda row: row["split"])
    assert (test["split"], val["split"], test["trained_on"], test["low"]) == (
        "test",
        "val",
        0,
        None,
    )
    assert test["people"] == (heads[:, 0] >= 24).sum()
    for when, weights in (("before", discs), ("after", "site.safetensors")):
        count = CountInferencer(weights)("frames/test/north/1.png")[0].density[:, 24:].sum()
        assert test[when] == pytest.approx(abs(count - test["people"]), abs=0.01)
    result = CountInferencer("site.safetensors")("frames/test/north/1.png")[0]
    assert result.low <= 12 <= result.high

    saved = Path("site.safetensors").read_bytes()
    assert main(["finetune", "frames"]) == 1
    assert "exists" in capsys.readouterr().err and Path("site.safetensors").read_bytes() == saved


def test_the_moments_limit_forgetting_and_go_on_to_the_next_camera(discs):
    for number in range(4):
        write_frame(f"frames/{number}.png", number, 3, decoys=20)
    options = dict(holdout=0.5, size_range=(64, 64))
    # Its few channels are all in use, so it needs less damping than a real counter.
    protected = OPTIONS | {"protection.project.damping": 0.01}
    finetune_counter("frames", "kept.safetensors", discs, options=protected, **options)
    unprotected = OPTIONS | {"protection": None, "default_hooks.average": None}
    finetune_counter("frames", "plain.safetensors", discs, options=unprotected, **options)
    old, kept, plain = map(counts, (discs, "kept.safetensors", "plain.safetensors"))
    assert np.abs(kept - old).mean() < np.abs(plain - old).mean() / 2

    again = finetune_counter(
        "frames", "next.safetensors", "kept.safetensors", options=ONE_STEP, **options
    )
    assert again.protected and Snapshot.load(carried_by("next.safetensors")).domains == 3
    sizes = [Path(f"{name}.safetensors").stat().st_size for name in ("kept", "next")]
    assert sizes[1] == pytest.approx(sizes[0], abs=64)


def test_moments_of_other_weights_are_refused(discs):
    model, description = load_model(discs)
    for weight in model.parameters():
        weight.data *= 1.1
    save_safetensors(model, description, "other.safetensors")
    shutil.copy(carried_by(discs), "other.moments.safetensors")
    write_frame("frames/1.png", 1, 5), write_frame("frames/2.png", 2, 5)
    with pytest.raises(InputError, match=r"not those of other\.safetensors\. Remove them"):
        finetune_counter("frames", weights="other.safetensors", options=ONE_STEP)
    Path("other.moments.safetensors").unlink()
    assert not finetune_counter("frames", weights="other.safetensors", options=ONE_STEP).protected


def test_true_counts_correct_only_the_camera_that_they_show_to_be_biased(discs, capsys):
    table = ["camera,image,count"]
    for number in range(5):
        write_frame(f"frames/north/{number}.png", number, 12 + number, decoys=10, shapes=None)
        write_frame(f"frames/south/{number}.png", 9 + number, 12, shapes=None)
        found = CountInferencer(discs)(f"frames/south/{number}.png")[0].count
        table += [f"north,{number}.png,{12 + number}", f"south,{number}.png,{round(found)}"]
    write_frame("frames/north/5.png", 5, 5, shapes=None)
    Path("frames/counts.csv").write_text("\n".join(table))
    assert main(["finetune", "frames", "--weights", discs, "--json", *QUICK]) == 0
    (north, south), err = rows_of(capsys)
    assert north["after"] < north["before"] / 2 and south["after"] < 1
    assert "1 without a true count" in err
    old, new = (counts(weights, 10, heads=14) - 14 for weights in (discs, "site.safetensors"))
    assert abs(new.mean()) < old.mean() / 3
    assert counts("site.safetensors").mean() == pytest.approx(counts(discs).mean(), rel=0.06)


def test_a_correction_without_evidence_is_not_applied(discs):
    for number in range(5):
        write_frame(f"frames/{number}.png", number, 15, shapes=None)
    found = [result.count for result in CountInferencer(discs)("frames")]
    true = {f"{i}.png": round(found[i]) + off for i, off in enumerate((3, -2, 2, -1, 1))}
    shares = []
    result = finetune_counter(
        "frames", weights=discs, counts=true, progress=lambda _, share: shares.append(share)
    )
    assert not result.applied and result.scores[0].verdict == "unchanged"
    assert shares == sorted(shares) and shares[-1] == 1
    (old, _), (new, description) = map(load_model, (discs, result.weights))
    torch.testing.assert_close(new.state_dict(), old.state_dict(), rtol=0, atol=0)
    assert description["count_range"]["relative"] > 0
    with pytest.raises(InputError, match="too far for a factor"):
        finetune_counter("frames", "x.safetensors", discs, counts=dict.fromkeys(true, 200))


def test_zones_are_scored_and_excluded_areas_are_not(discs, capsys):
    heads = np.concatenate([write_frame(f"frames/north/{n}.png", n, 20) for n in range(3)])
    halves = [shape("exclude", [[0, 0], [32, 64]], "rectangle")]
    halves += [shape("gate", [[64, 0], [96, 64]], "rectangle")]
    save_labelme(Path("zones/north.json"), halves, SIZE_WH)
    command = ["finetune", "frames", "--weights", discs, "--zones", "zones", "--steps", "1"]
    assert main([*command, "--json", *QUICK]) == 0
    whole, gate = rows_of(capsys)[0]
    assert (whole["zone"], gate["zone"]) == (None, "gate")
    assert whole["people"] == pytest.approx((heads[:, 0] >= 32).sum() / 3)
    assert gate["people"] == pytest.approx((heads[:, 0] >= 64).sum() / 3)
    assert whole["before"] < 3


def test_it_chooses_the_size_at_which_heads_look_as_the_counter_knows_them(discs):
    model, description = load_model(discs)
    description["model"]["data_preprocessor"]["size_range"] = (43, 43)
    save_safetensors(model, description, "small.safetensors")
    for number in range(3):
        write_frame(f"frames/{number}.png", number, 20)
    result = finetune_counter("frames", weights="small.safetensors", options=ONE_STEP)
    assert (
        result.size_range == (64, 64) == load_model(result.weights)[0].data_preprocessor.size_range
    )


def test_a_run_that_ends_later_keeps_the_others_file_and_a_cancelled_one_leaves_none(discs):
    write_frame("frames/1.png", 1, 5), write_frame("frames/2.png", 2, 5)

    def other_run(stage, share):
        Path("site.safetensors").write_text("the other run's")

    result = finetune_counter("frames", weights=discs, options=ONE_STEP, progress=other_run)
    assert result.weights == Path("site-2.safetensors") and load_model(result.weights)
    assert Path("site.safetensors").read_text() == "the other run's"

    def cancel(stage, share):
        if stage.startswith("Training"):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        finetune_counter("frames", "new/site.safetensors", discs, options=ONE_STEP, progress=cancel)
    assert not list(Path("new").iterdir())


def test_mpcount_can_be_corrected_too(capsys):
    write_frame("frames/1.png", 1, 5), write_frame("frames/2.png", 2, 7)
    weights = str(ROOT / "tests/samples/counter_v1.safetensors")
    assert main(["finetune", "frames", "--weights", weights, "--steps", "1", *QUICK]) == 0
    header, row = capsys.readouterr().out.splitlines()[:2]
    assert header.split()[:5] == ["trained_on", "held_out", "people", "before", "after"]
    assert (row.split()[2], row.split()[-1]) == ("6.0", "frames")


def test_too_few_frames_leave_nothing_behind(capsys):
    for name in ("north/1", "south/1", "test/north/2"):
        write_frame(f"frames/{name}.png", 1, 5)
    assert main(["finetune", "frames"]) == 1
    assert "no camera has two corrected frames" in capsys.readouterr().err
    assert [path.name for path in Path().iterdir()] == ["frames"]


def write_detector(path):
    head = HEAD | HEADS["fcos"] | dict(regress_ranges=((-1, 64), (64, 128), (128, 1e8)))
    resize = dict(type="Resize", scale=(128, 96))
    detector, description = tiny_detector("fcos", [resize], bbox_head=head)
    detector.bbox_head.init_weights()
    save_safetensors(detector, description | {"min_score": 0.25}, path)
    return path


def test_boxes_teach_a_detector(capsys):
    write_domain(Path("frames"), 250, images=8)
    rates = ["optim_wrapper.optimizer.lr=3e-3", "default_hooks.average=None"]
    command = ["finetune", "frames", "--weights", write_detector("old.safetensors"), "--json"]
    capsys.readouterr()
    assert main([*command, "--holdout", "0.5", "--steps", "60", "--cfg-options", *rates]) == 0
    (train, val), err = rows_of(capsys)
    assert (train["trained_on"], val["trained_on"], val["split"]) == (8, 0, "val")
    assert train["people"] == train["before"] == 7 / 8 > train["after"]
    assert "mmdgcl detect --weights site.safetensors" in err
    best = DetectInferencer("site.safetensors")("frames/images/val0.png")[0].xyxy[0]
    x, y, width, height = json.loads(Path("frames/val.json").read_text())["annotations"][0]["bbox"]
    # So short a run from random weights learns where people are, and only roughly their size.
    assert x < best[::2].mean() < x + width and y < best[1::2].mean() < y + height


def test_a_detectors_errors_are_its_missed_and_false_boxes_by_their_feet(monkeypatch):
    write_domain(Path("frames"), 250, images=2)
    areas = [shape("exclude", [[100, 0], [128, 96]], "rectangle")]
    save_labelme(
        Path("zones.json"), [*areas, shape("left", [[0, 0], [50, 96]], "rectangle")], (128, 96)
    )
    frame = labelled.read_boxes(Path("frames"), "zones.json", ["car", "person"])[0].frames[0]
    boxes = [[0, 0, 20, 50], [25, 0, 45, 50], [60, 0, 80, 50], [105, 0, 125, 50]]
    frame.info["instances"] = [dict(bbox=box, bbox_label=1, ignore_flag=0) for box in boxes]
    # A hit, its double, one too weak, a stray on the right, and one in the excluded area.
    found = [[*boxes[0], 0.9], [*boxes[0], 0.8], [*boxes[1], 0.2], [60, 60, 80, 90, 0.9]]
    rows = np.pad([*found, [105, 60, 125, 90, 0.9]], ((0, 0), (0, 1)), constant_values=1)
    monkeypatch.setattr(tasks.DetectingEngine, "detect_all", lambda *_, tiles: [(rows, False)])
    [results] = tasks.detect_frames(write_detector("old.safetensors"), [frame], ["person"])
    assert results == {"": (3, 3, 4, 4), "left": (2, 2, 2, 2)}
