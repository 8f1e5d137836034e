"""Whole continual runs of tiny detectors."""

import csv
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from fixtures.detector import tiny_continual

from mmdgcl.cli.main import main
from mmdgcl.config_tree import parts
from mmdgcl.continual.snapshot import Snapshot
from mmdgcl.engine.config import load_config
from mmdgcl.engine.loops import DomainValLoop
from mmdgcl.errors import InputError
from mmdgcl.experiments.continual import stages
from mmdgcl.experiments.continual.plan import Plan
from mmdgcl.experiments.continual.run import run_continual

TOOLS = Path(__file__).parents[2] / "tools"


def only(folder, pattern):
    [path] = folder.glob(pattern)
    return path


def weights(path):
    return torch.load(path)["state_dict"]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """A finished run on two processes."""
    root = tmp_path_factory.mktemp("continual")
    tiny_continual(root).dump(root / "tiny.py")
    env = os.environ | {"PYTHON": sys.executable}
    command = [TOOLS / "dist_continual.sh", root / "tiny.py", "2"]
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stderr[-4000:]
    assert done.stdout.count("day, then night") == 1
    return root


def test_it_scores_both_domains_after_each_epoch_and_writes_table_and_figure(root):
    record = json.loads((root / "work/results.json").read_text())["stages"]
    epochs = {name: [row["epoch"] for row in run["history"]] for name, [run] in record.items()}
    assert epochs == {"source": [1, 2], "plain": [1], "ewc": [1]}
    rows = list(csv.DictReader((root / "work/table.csv").read_text().splitlines()))
    assert len(rows) == 2 * 3 * 3
    for row in rows:
        final = record[row["method"]][0]["history"][-1]
        assert float(row["mean"]) == final[f"{row['domain']}/{row['score']}"]
    # The two processes' images were pooled before they were resampled.
    effects = list(csv.DictReader((root / "work/effects.csv").read_text().splitlines()))
    source, plain = (
        record[name][0]["history"][-1]["day/reasonable"] for name in epochs if name != "ewc"
    )
    low, value, high = (float(effects[0][key]) for key in ("low", "value", "high"))
    assert effects[0]["measure"] == "forgetting" and value == pytest.approx(plain - source)
    assert low - 1e-3 <= value <= high + 1e-3
    assert (root / "work/by_epoch.png").read_bytes().startswith(b"\x89PNG")
    plain, ewc = (torch.load(record[name][0]["checkpoint"]) for name in ("plain", "ewc"))
    assert "ewc_snapshot" in ewc["meta"] and "ewc_snapshot" not in plain["meta"]


def test_a_snapshot_taken_later_on_one_process_is_the_same(root, tmp_path, capsys):
    Plan.from_config(tiny_continual(root)).source_config(0).dump(tmp_path / "source.py")
    source = only(root / "work", "source-*/final.pth")
    command = ["snapshot", f"{tmp_path}/source.py", str(source), "--work-dir", str(tmp_path)]
    command += ["--rank", "0"]
    assert main(command) == 0
    later, first = (
        Snapshot.load(path)
        for path in (tmp_path / "snapshot.safetensors", only(root / "work", "*/snapshot.*"))
    )
    torch.testing.assert_close(later.importance, first.importance, rtol=1e-3, atol=1e-7)
    assert all(torch.equal(weights(source)[k], anchor) for k, anchor in later.anchors.items())
    assert main(command) == 1 and "--force" in capsys.readouterr().err


class Redone(Exception):
    pass


def first_stage_redone(cfg, monkeypatch):
    def stop(stage):
        raise Redone(Path(stage.work_dir).name.partition("-")[0])

    monkeypatch.setattr(stages, "build_runner", stop)
    try:
        run_continual(cfg)
    except Redone as stage:
        return str(stage)


@pytest.mark.parametrize(
    ("options", "redone"),
    [
        ({}, None),
        ({"log_level": "ERROR"}, None),
        ({"optim_wrapper.optimizer.lr": 0.1}, "source"),
        ({"continual.seeds": [0, 1]}, "source"),
        ({"continual.holdout.fraction": 0.5}, "source"),
        ({"continual.finetune.train_cfg.max_epochs": 2}, "plain"),
        ({"continual.snapshot.estimator": "fisher"}, "snapshot"),
        ({"continual.methods.ewc.default_hooks.ewc.strength": 7}, "ewc"),
    ],
)
def test_a_stage_is_reused_until_its_config_changes(root, monkeypatch, options, redone):
    assert first_stage_redone(tiny_continual(root, options), monkeypatch) == redone


def move_a_box(content):
    labels = json.loads(content)
    labels["annotations"][0]["bbox"][0] += 1
    return json.dumps(labels).encode()


@pytest.mark.parametrize(
    ("file", "change", "redone"),
    [
        ("day/train.json", lambda content: content + b"\n", None),
        ("day/train.json", move_a_box, "source"),
        ("night/train.json", move_a_box, "plain"),
        ("night/val.json", move_a_box, "source"),
        ("work/source-*/final.pth", lambda content: content + b"\0", "plain"),
    ],
)
def test_a_stage_is_reused_until_its_labels_or_weights_change(
    root, monkeypatch, file, change, redone
):
    path = only(root, file)
    content = path.read_bytes()
    try:
        path.write_bytes(change(content))
        assert first_stage_redone(tiny_continual(root), monkeypatch) == redone
    finally:
        path.write_bytes(content)


def test_an_interrupted_run_ends_as_an_unbroken_one(root, tmp_path, monkeypatch):
    def run(folder):
        source = {"checkpoint": str(only(root / "work", "source-*/final.pth"))}
        options = {
            "work_dir": str(tmp_path / folder),
            "continual.source": source,
            "continual.methods.plain": None,
            "continual.finetune.train_cfg.max_epochs": 2,
        }
        return run_continual(tiny_continual(root, options)).stages["ewc"][0]

    def interrupt(loop):
        raise KeyboardInterrupt

    unbroken = run("unbroken")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(DomainValLoop, "run", interrupt)
        run("broken")
    written = only(tmp_path, "broken/ewc-*/epoch_1.pth").stat().st_mtime_ns
    resumed = run("broken")
    assert only(tmp_path, "broken/ewc-*/epoch_1.pth").stat().st_mtime_ns == written
    assert resumed.history == unbroken.history and len(resumed.history) == 2
    torch.testing.assert_close(weights(resumed.checkpoint), weights(unbroken.checkpoint))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"continual": None}, "no `continual` section"),
        ({"continual.seed": 1}, "no key 'seed'"),
        ({"continual.order": ["a", "a"]}, "twice in a row"),
        ({"continual.order": ["a"]}, "no old domain"),
        ({"continual.only": ["ewx"]}, "no method 'ewx'"),
        ({"continual.snapshot.decay": 0}, "decay is 0"),
        ({"continual.methods.ewc.default_hooks.ewc.type": "Mine"}, "custom_imports"),
        ({"continual.order": ["dusk", "dawn"]}, "no folder dusk"),
        ({"continual.snapshot.estimator": "si"}, "no estimator"),
        ({"continual.snapshot.images": 3}, "'images'"),
        ({"continual.methods.ewc.default_hooks.ewc.strength": 1e-6}, "another scale"),
        (
            {
                "continual.methods.ewc.default_hooks.mean.type": "mmdgcl.AverageHook",
                "custom_hooks": [dict(type="EMAHook")],
            },
            "'ewc' cannot run: AverageHook and EMAHook",
        ),
        ({"continual.source.config": "theirs.py"}, "needs `checkpoint`"),
        ({"default_hooks.ewc": dict(type="EWCHook", save_to="a")}, "reach every stage"),
    ],
)
def test_mistakes_show_before_any_training(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        run_continual(tiny_continual(tmp_path, options))
    assert not (tmp_path / "work").exists()


@pytest.mark.parametrize(
    ("old", "new"), [("crowdhuman", "citypersons"), ("citypersons", "crowdhuman")]
)
def test_the_papers_scenarios_are_the_same_in_steps_and_as_a_whole(old, new):
    plan = Plan.from_config(load_config(f"ewc/r50_{old}_{new}"))
    source, plain, ewc = (
        load_config(f"ewc/r50_{old}{stage}") for stage in ("", f"_{new}_plain", f"_{new}_ewc")
    )
    wholes = plan.source_config(0), plan.method_config("plain", 0), plan.method_config("ewc", 0)
    for step, whole, domain in zip((source, plain, ewc), wholes, (old, new, new), strict=True):
        for key in ("model", "train_dataloader", "val_dataloader", "optim_wrapper", "train_cfg"):
            assert step[key] == whole[key]
        assert step.train_dataloader.dataset.type.lower() == f"mmdgcl.{domain}dataset"
        assert step.optim_wrapper.clip_grad.max_norm == 20
    assert not any(parts(plain.default_hooks, "EWCHook")) and Path(ewc.load_from).parent == Path(
        source.work_dir
    )
    saved = Path(source.work_dir, source.default_hooks.ewc.save_to)
    assert Path(ewc.default_hooks.ewc.snapshot) == saved


def test_table_2_sets_the_papers_figures_beside_the_detector_that_gave_them():
    table2, table1 = (load_config(f"ewc/{name}").sweep for name in ("table2", "tables1_and_3"))
    scores = dict(zip(table1.columns, zip(*table1.paper.values(), strict=True), strict=True))
    rises = [
        round(100 * (scores[f"{method}/{old}/reasonable"][n] / source - 1))
        for method in ("plain", "ewc")
        for n, old in enumerate(("crowdhuman", "citypersons"))
        for source in [scores[f"source/{old}/reasonable"][n]]
    ]
    [row] = [row for row, figures in table2.paper.items() if figures == rises]
    assert table2.rows[row] == table1.base


@pytest.mark.parametrize("name", ["r50_c4_scratch", "r50_scratch"])
def test_where_batchnorm_learns_both_arms_keep_its_statistics(name):
    plan = Plan.from_config(load_config(f"ewc/{name}"))
    assert not any(parts(plan.source_config(0).default_hooks, "FreezeNormHook"))
    for method in ("plain", "ewc"):
        assert any(parts(plan.method_config(method, 0).default_hooks, "FreezeNormHook"))
