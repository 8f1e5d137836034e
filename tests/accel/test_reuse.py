"""A fixed camera's frames cost less, and count as they would whole."""

import itertools
import json

import numpy as np
import pytest
import torch
from fixtures.counting import tiny_counter
from fixtures.media import picture, save_video
from fixtures.speed import needs_int8
from hypothesis import given, settings
from hypothesis import strategies as st

from mmdgcl.accel import layers, optimize, reuse
from mmdgcl.accel.reuse import Memory
from mmdgcl.apis import CountInferencer
from mmdgcl.cli.main import main
from mmdgcl.io.media.images import read_image
from mmdgcl.io.media.video import read_video

pytestmark = needs_int8


@pytest.fixture(scope="module")
def engine():
    return CountInferencer(precision="fp32", device="cpu", size_range="full").engine


@pytest.fixture
def rows(monkeypatch):
    """How many positions have gone through the backbone's MLPs, a number for each call."""
    seen, in_chunks = [], layers.in_chunks

    def counting(function, values, **options):
        seen.append(len(values))
        return in_chunks(function, values, **options)

    monkeypatch.setattr(layers, "in_chunks", counting)
    return seen


@pytest.fixture(scope="module")
def crowd(real_data):
    image = read_image(real_data / "ShanghaiTech/part_B/train_data/images/IMG_1.jpg")
    return np.ascontiguousarray(image[:256, 256:768])


def test_only_the_surroundings_of_a_change_are_counted_again(engine, crowd, rows):
    memory, gone = Memory(), crowd.copy()
    gone[32:128, 32:128] = 128
    before, whole = memory(engine, crowd).count, sum(rows)
    after = memory(engine, gone).count
    assert sum(rows) - whole < 0.7 * whole
    assert after == pytest.approx(engine(gone).count, rel=0.01) and after < 0.95 * before
    assert memory(engine, crowd).count == pytest.approx(before, rel=0.01)


def test_people_who_keep_still_stay_counted_as_the_light_fades(engine, crowd, rows):
    memory, rng, counted = Memory(), np.random.default_rng(0), 0
    for step, light in enumerate(np.linspace(1, 0.4, 61)):
        frame = (crowd * light + rng.normal(0, 1, crowd.shape)).clip(0, 255).astype(np.uint8)
        rows.clear()
        count, counted = memory(engine, frame).count, counted + bool(rows)
        if step % 15 == 0:
            assert count == pytest.approx(engine(frame).count, rel=0.02)
    assert 5 < counted < 61


def test_past_the_limit_on_memory_no_layer_is_reused(engine, monkeypatch):
    monkeypatch.setattr(reuse, "_PIXELS", 1000)
    memory, image = Memory(), picture(256, 256)
    memory(engine, image)
    image[120:136, 120:136] = 0
    assert torch.equal(memory(engine, image).cells, engine(image).cells)
    assert [each._kept for each in memory._passes.values()] == [{}]


def test_another_picture_or_size_is_counted_whole(engine):
    memory = Memory()
    for image in (picture(64, 96), picture(64, 96, 1), picture(32, 32), picture(1, 1)):
        assert torch.equal(memory(engine, image).cells, engine(image).cells)


def test_scattered_changes_are_counted_again_at_their_positions_only(engine, crowd, rows):
    memory, changed = Memory(), crowd.copy()
    changed[:24, :24] = changed[-24:, -24:] = 0
    before, whole = memory(engine, crowd), sum(rows)
    cells, after = before.cells.clone(), memory(engine, changed).count
    assert sum(rows) - whole < 0.5 * whole and torch.equal(before.cells, cells)
    assert after == pytest.approx(engine(changed).count, rel=0.01)


@settings(max_examples=25)
@given(st.lists(st.tuples(st.integers(0, 311), st.integers(0, 1271)), min_size=1, max_size=4))
@torch.no_grad()
def test_windows_give_a_short_sighted_counter_its_whole_map(places):
    """It sees 8 pixels around a cell, so the windows hold all that matters."""
    counter, seen = torch.nn.Identity().eval(), []
    counter.size_multiple = 32

    def maps(images):
        seen.append(images[0, 0].numel())
        return (torch.nn.functional.avg_pool2d(images.sum(1, True).float(), 16, 4, 6),)

    def cells(image):
        images = torch.from_numpy(image).permute(2, 0, 1)[None]
        return reuse.remembering(counter, maps, True, images)[0]

    memory, image = Memory(), np.zeros((320, 1280, 3), np.uint8)
    first = memory(cells, image)
    assert memory(cells, image.copy()) is first
    for shade, (top, left) in enumerate(places):
        image[top : top + 9, left : left + 9] = 255 - 60 * shade
        found = memory(cells, image)
        assert seen[-1] <= 320 * 1280 / 2 and torch.equal(found, cells(image))
    assert not first.any()


@pytest.mark.parametrize("norms", [None, dict(type="IBN")])
@torch.no_grad()
def test_mpcount_gets_a_window_unless_it_normalises_over_the_image(norms):
    backbone = dict(type="TimmBackbone", name="resnet18", pretrained=False, norms=norms)
    options = {"model.backbone": backbone | dict(_delete_=True), "model.neck.widths": [(8, 8)]}
    model = optimize(tiny_counter(options | {"model.density_head.activation": "softplus"}).eval())
    model.patch_head.threshold, memory, image, widths = 0.0, Memory(), picture(128, 640), []
    normalise = model.data_preprocessor.normalise
    model.data_preprocessor.normalise = lambda x: widths.append(x.shape[3]) or normalise(x)

    def cells(image):
        return model.maps(torch.from_numpy(image).permute(2, 0, 1)[None])[0]

    first = memory(cells, image)
    image[:16, :16] = 0
    found, whole = memory(cells, image), cells(image)
    assert widths == [640, 640 if norms else 208, 640]
    assert (found - whole).abs().sum() < 0.1 * (first - whole).abs().sum()


def test_videos_reuse_but_photos_and_each_tenth_second_do_not(tmp_path, rows, capsys):
    def passes(*words):
        rows.clear()
        assert main(["count", *map(str, words), "--full-size", "--json", "--device", "cpu"]) == 0
        assert all(json.loads(line)["count"] >= 0 for line in capsys.readouterr().out.splitlines())
        return len(rows) / 10  # The bundled counter has ten blocks.

    video = save_video(tmp_path / "still.mp4", [picture()] * 25, rate=1)
    assert (passes(video), passes(video, "--no-reuse")) == (3, 25)
    rows.clear()
    CountInferencer(device="cpu", size_range="full")([picture()] * 4)
    assert len(rows) == 40


def test_walking_people_are_counted_within_two_percent(real_data, tmp_path):
    frames = itertools.islice(read_video(real_data / "places/pets/video.mp4"), 400, 412)
    video = save_video(tmp_path / "walk.mp4", [frame.image for frame in frames], rate=7)
    counter, counts = CountInferencer(device="cpu"), []
    for counter.reuse in (False, True):
        counts.append(np.array([result.count for result in counter(video)]))
    assert 0 < np.abs(counts[1] - counts[0]).sum() < 0.02 * counts[0].sum()
