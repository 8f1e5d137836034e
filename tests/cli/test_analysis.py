"""`mmdgcl config`, `flops` and `logs`, and what a run prints."""

import json
import re

from fixtures.counting import tiny_config, write_shanghaitech
from mmengine.config import Config

from mmdgcl.cli.main import main
from mmdgcl.engine.complexity import measure
from mmdgcl.engine.config import load_config
from mmdgcl.visualization.logs import read_curves


def test_a_printed_config_is_resolved_and_can_be_read_again(capsys):
    name = "mmdet::retinanet/retinanet_r18_fpn_1x_coco.py"
    assert main(["config", name, "--cfg-options", "train_cfg.max_epochs=3"]) == 0
    cfg = Config.fromstring(capsys.readouterr().out, ".py")
    assert (cfg.model.backbone.depth, cfg.model.neck.type, cfg.train_cfg.max_epochs) == (
        18,
        "FPN",
        3,
    )
    assert main(["config", name.replace("r18", "r19")]) == 1
    assert "Did you mean mmdet::retinanet/retinanet_r1" in capsys.readouterr().err


def test_flops_by_hand():
    # ResNet-18 without its classifier has 11,176,512 parameters, and 1.81 G multiply-adds at 224.
    cfg = load_config("compact/sha")
    cfg.model.update(
        neck=None, backbone=dict(type="TimmBackbone", name="resnet18", out_indices=(4,))
    )
    found = measure(cfg, (224, 224))
    assert found.parameters["backbone"] == 11_176_512 and round(found.multiply_adds / 1e7) == 181


def test_flops_of_a_two_stage_detector(capsys):
    assert main(["flops", "ewc/small", "--shape", "64", "96"]) == 0
    assert re.search(r"(?s)roi_head: [\d,]+\nFLOPs.* at 96x64: [\d.]+ G", capsys.readouterr().out)


def test_a_run_keeps_dumps_off_the_console_and_its_log_can_be_plotted(tmp_path, capfd):
    write_shanghaitech(tmp_path, "train", 5)
    tiny_config(tmp_path, tmp_path / "run", {"default_hooks.logger.interval": 1}).dump(
        tmp_path / "a.py"
    )
    assert main(["train", str(tmp_path / "a.py")]) == 0
    console, log = capfd.readouterr().out, next(tmp_path.glob("run/*/*.log")).read_text()
    assert "Epoch(train)" in console and len(console.splitlines()) < 50
    assert all(dump in log and dump not in console for dump in ("default_scope =", "sys.platform"))

    unit, values = read_curves(tmp_path / "run")["sha/mae"]
    last = json.loads((tmp_path / "run/metrics.json").read_text())["sha/mae"]
    assert (unit, list(values), values[2]) == ("epoch", [1, 2], last)
    command = ["logs", str(tmp_path / "run"), "--out", str(tmp_path / "a.svg"), "--keys", "loss"]
    assert main([*command, "sha/mea"]) == 1 and "Did you mean sha/mae?" in capfd.readouterr().err
    assert main([*command, "sha/mae"]) == 0 and "iteration" in (tmp_path / "a.svg").read_text()


def test_a_resumed_log_continues_the_earlier_one_and_a_test_is_left_out(tmp_path):
    logs = {
        "1": [{"lr": 1, "loss": 10 + step, "step": step} for step in (1, 2, 3)],
        "2": [{"lr": 1, "loss": step, "step": step} for step in (3, 4)],
        "3": [{"loss": 0, "step": 0}],
    }
    for name, records in logs.items():
        (tmp_path / name / "vis_data").mkdir(parents=True)
        text = "".join(json.dumps(record) + "\n" for record in records) + '{"lr": 1, "lo'
        (tmp_path / name / "vis_data/scalars.json").write_text(text)
    assert read_curves(tmp_path)["loss"] == ("iteration", {1: 11, 2: 12, 3: 3, 4: 4})
