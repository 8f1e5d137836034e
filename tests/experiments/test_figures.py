import numpy as np
import pytest
import torch
from fixtures.counting import tiny_config, tiny_counter, write_scene, write_shanghaitech
from fixtures.detector import retinanet
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.spatial.distance import pdist

from mmdgcl.checkpoint.description import build_described, describe
from mmdgcl.checkpoint.models import save_safetensors
from mmdgcl.cli.main import main
from mmdgcl.experiments.domains import map_domains
from mmdgcl.experiments.figures import counter_figures
from mmdgcl.functional.metrics.domain_gap import gap, principal_plane
from mmdgcl.structures import CountDataSample


@pytest.fixture
def weights(tmp_path):
    cfg = tiny_config(tmp_path, tmp_path)
    cfg.dump(tmp_path / "tiny.py")
    save_safetensors(tiny_counter(), describe(cfg.model), tmp_path / "tiny.safetensors")
    return str(tmp_path / "tiny.safetensors")


def test_the_command_draws_three_figures_for_each_image(tmp_path, weights, capsys):
    write_shanghaitech(tmp_path, "test", 4)
    out = tmp_path / "out"
    arguments = [str(tmp_path / "tiny.py"), weights, "--number", "2", "--out-dir", str(out)]
    assert main(["figures", *arguments, "--format", "pdf"]) == 0
    stems, kinds = ("0-IMG_1", "2-IMG_3"), ("density", "error_mask", "patches")
    files = {path.name: path.read_bytes()[:4] for path in (out / "sha").glob("[!.]*")}
    assert files == {f"{stem}.{kind}.pdf": b"%PDF" for stem in stems for kind in kinds}
    assert "2 not on disk (qnrf, shb)" in capsys.readouterr().err


def test_the_panels_show_what_their_titles_say_on_the_colour_bars_scale():
    pixels = torch.randint(256, (3, 128, 128), generator=torch.manual_seed(0), dtype=torch.uint8)
    sample = CountDataSample(gt_points=torch.tensor([[104.0, 72.0]]))
    item = {"inputs": pixels, "data_samples": sample}
    model = tiny_counter({"model.patch_head.threshold": 0.0}).eval()

    def maps(kind, view):
        figure = counter_figures(model, item, lambda results: {"img2": view(results["img"])})[kind]
        *panels, bar = figure.axes
        shown = [axes.images[0] for axes in panels if axes.images[0].get_array().ndim == 2]
        assert {image.get_clim() for image in shown} == {bar.get_ylim()} and bar.get_ylabel()
        return {image.axes.get_title(): image.get_array() for image in shown}

    patches = maps("patches", np.copy)
    assert np.argwhere(patches["Ground truth"]).tolist() == [[72 // 16, 104 // 16]]
    assert patches["At least 0"].all()
    true = maps("density", np.copy)["Ground truth: 1.0"]
    assert np.unravel_index(true.argmax(), true.shape) == pytest.approx((72, 104), abs=1)
    assert (maps("error_mask", np.copy)["Masked: 0.0%"] == 1).all()
    assert "Masked: 0.0%" not in maps("error_mask", lambda image: 255 - image)
    bare = tiny_counter({"model.patch_head": None, "model.error_mask": None}).eval()
    assert list(counter_figures(bare, item)) == ["density"]


def test_the_gap_by_hand():
    # Within each set 2; between them 10, 12, 8 and 10.
    assert gap(np.array([[0.0], [2]]), np.array([[10.0], [12]])) == pytest.approx(0.8)
    assert gap(np.zeros((2, 3)), np.zeros((2, 3))) == 0


@given(st.integers(0, 1000))
def test_points_on_a_plane_keep_their_distances(seed):
    rng = np.random.RandomState(seed)
    points = rng.randn(9, 2) @ rng.randn(2, 6) + rng.randn(6)
    sets, explained = principal_plane([points[:4], points[4:]])
    np.testing.assert_allclose(pdist(np.vstack(sets)), pdist(points), atol=1e-8)
    assert explained.sum() == pytest.approx(1)


@pytest.mark.parametrize("kind", ["counter", "detector"])
def test_a_night_camera_lies_further_off_than_another_day(tmp_path, weights, kind):
    if kind == "detector":
        description = describe(retinanet(1), "mmdet")
        save_safetensors(build_described(description, "a test"), description, weights)
    sets = [str(tmp_path / name) for name in ("monday", "tuesday", "night")]
    for index in range(12):
        path = tmp_path / sets[index % 3] / f"{index}.png"
        write_scene(path, index, 5)
        if "night" in path.parent.name:
            Image.open(path).point(lambda value: value // 4).save(path)
    result = map_domains(sets, tmp_path / "plot.png", weights, max_images=3)
    monday, tuesday, night = sets
    assert result.gaps[monday, tuesday] < 0.3 < 0.7 < result.gaps[monday, night]
    centres = {name: points.mean(0) for name, points in result.points.items()}
    near, far = (np.linalg.norm(centres[monday] - centres[name]) for name in (tuesday, night))
    assert result.points[night].shape == (3, 2) and far > 3 * near
    assert Image.open(tmp_path / "plot.png").format == "PNG" and len(result.skipped) == 3


def test_too_few_sets_or_photos_get_one_line(tmp_path, capsys):
    write_scene(tmp_path / "a/1.png", 0, 1)
    assert main(["domains", str(tmp_path / "a")]) == 1
    assert main(["domains", str(tmp_path / "a"), str(tmp_path / "b")]) == 1
    assert capsys.readouterr().err.count("two or more") >= 2
