import json
from pathlib import Path

import pytest
from fixtures.counting import ROOT, write_scene
from fixtures.zone import save_labelme, shape

from mmdgcl.apis import CountInferencer, load_config
from mmdgcl.cli.main import main
from mmdgcl.datasets.transforms import formatting

QUICK = ["--size-range", "64", "64", "--cfg-options", "train_dataloader.total_batch_size=2"]


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def label(name, heads, labelled=True, extra=()):
    path = Path("frames", f"{name}.png")
    points = write_scene(path, len(name) + heads, heads, (96, 64)).tolist()
    shapes = [shape("head", [xy], "point") for xy in points if labelled]
    save_labelme(path.with_suffix(".json"), [*shapes, *extra], (96, 64))
    return points


def test_the_report_is_of_the_saved_counter_on_the_latest_frames(monkeypatch, capsys):
    """The camera `test` is labelled as empty, against all that `north` teaches."""
    for number in (1, 2, 9):
        label(f"north/{number}", 40 + number)
    latest = label("north/10", 45, extra=[shape("ignore", [[0, 0], [24, 64]], "rectangle")])
    label("test/1", 45, labelled=False)
    trained_on, read = set(), formatting.read_image
    monkeypatch.setattr(formatting, "read_image", lambda path: trained_on.add(path) or read(path))

    assert main(["finetune", "frames", "--steps", "25", "--json", *QUICK]) == 0
    out, err = capsys.readouterr()
    north, other = map(json.loads, out.splitlines())
    assert trained_on == {f"frames/north/{number}.png" for number in (1, 2, 9)}
    assert (north["camera"], north["trained_on"], north["held_out"]) == ("north", 3, 1)
    assert north["people"] == sum(x >= 24 for x, _ in latest)
    # The new weights bring their size range with them.
    counters = {
        "before": CountInferencer(precision="fp32", size_range=(64, 64)),
        "after": CountInferencer("site.safetensors", precision="fp32"),
    }
    for when, counter in counters.items():
        count = counter("frames/north/10.png")[0].density[:, 24:].sum()
        assert north[when] == pytest.approx(abs(count - north["people"]), abs=1e-3)
    assert (north["verdict"], other["verdict"]) == ("better", "worse")
    assert "It got WORSE on test" in err and "WORSE on north" not in err

    saved = Path("site.safetensors").read_bytes()
    assert main(["finetune", "frames"]) == 1
    assert "exists" in capsys.readouterr().err and Path("site.safetensors").read_bytes() == saved


def test_it_runs_the_recommended_recipe():
    hooks = load_config("own_data/site").default_hooks
    recipe = load_config("continual/no_old_images").no_old_images
    assert recipe and all(hooks[name] == hook for name, hook in recipe.items())


def test_mpcount_can_be_corrected_too(capsys):
    label("1", 5), label("2", 6)
    weights = str(ROOT / "tests/samples/counter_v1.safetensors")
    assert main(["finetune", "frames", "--weights", weights, "--steps", "1", *QUICK]) == 0
    header, row = capsys.readouterr().out.splitlines()[:2]
    cells = dict(zip(header.split(), row.split(), strict=True))
    assert (cells["camera"], cells["people"]) == ("frames", "6.0")


def test_too_few_frames_leave_nothing_behind(capsys):
    label("north/1", 5), label("south/1", 5)
    assert main(["finetune", "frames"]) == 1
    assert "no camera has two corrected frames" in capsys.readouterr().err
    assert [path.name for path in Path().iterdir()] == ["frames"]
