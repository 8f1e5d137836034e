"""The demo, shortened as far as both methods still learn."""

import re

import numpy as np

from mmdgcl.cli.main import main
from mmdgcl.experiments import demo

SHORT = {
    "demo/counter": {"train_dataloader.batch_sampler.steps": 50},
    "demo/detector": {
        "train_cfg.max_epochs": 3,
        "train_cfg.val_interval": 3,
        "continual.finetune.train_cfg.max_epochs": 1,
        "continual.snapshot.max_images": 4,
    },
}


def test_both_methods_learn_and_it_ends_with_a_table_and_pictures(tmp_path, monkeypatch, capsys):
    load, pedestrians = demo.load_config, demo.write_pedestrians

    def few(folder, light, images, seed):
        pedestrians(folder, light, dict(train=120 if light == "day" else 4, val=10), seed)

    monkeypatch.setattr(demo, "load_config", lambda name, given: load(name, given | SHORT[name]))
    monkeypatch.setattr(demo, "write_pedestrians", few)
    assert main(["demo", "--work-dir", str(tmp_path)]) == 0
    table, _, pictures = capsys.readouterr().out.partition("Pictures:")
    assert "generated scenes" in table and "with EWC" in table
    mae, miss_rate = map(float, re.findall(r"trained by day.*?(\d+\.\d)", table))
    counts = np.array([len(np.loadtxt(path)) for path in tmp_path.glob("counter/scenes/day/*.txt")])
    # The median is the best guess that does not look. An untrained detector misses everybody.
    assert mae < 0.6 * np.abs(counts - np.median(counts)).mean() and miss_rate < 70, table
    assert [path.endswith((".jpg", ".png")) for path in pictures.split()] == [True, True]
    assert all((tmp_path / path).stat().st_size for path in pictures.split())
