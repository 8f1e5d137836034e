"""The demo, with a few steps on a few scenes."""

from mmdgcl.cli.main import main
from mmdgcl.experiments import demo


def test_it_ends_with_a_table_and_pictures(tmp_path, monkeypatch, capsys):
    load, crowds, pedestrians = demo.load_config, demo.write_crowds, demo.write_pedestrians
    short = {
        "demo/counter": {"train_dataloader.batch_sampler.steps": 1},
        "demo/detector": {"continual.finetune.train_cfg.max_epochs": 1},
    }
    monkeypatch.setattr(
        demo,
        "load_config",
        lambda name, options: load(name, {**options, **short[name], "train_cfg.max_epochs": 1}),
    )
    monkeypatch.setattr(demo, "write_crowds", lambda at, light, n, seed: crowds(at, light, 2, seed))
    monkeypatch.setattr(
        demo,
        "write_pedestrians",
        lambda at, light, n, seed: pedestrians(at, light, dict.fromkeys(n, 2), seed),
    )
    assert main(["demo", "--work-dir", str(tmp_path)]) == 0
    table, _, pictures = capsys.readouterr().out.partition("Pictures:")
    assert "generated scenes" in table and "with EWC" in table
    assert [path.endswith((".jpg", ".png")) for path in pictures.split()] == [True, True]
    assert all((tmp_path / path).stat().st_size for path in pictures.split())
