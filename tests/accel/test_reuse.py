"""A fixed camera's frames cost less, and count as they would whole."""

import itertools
import json

import numpy as np
import pytest
import torch
from fixtures.counting import tiny_counter
from fixtures.media import picture, save_video
from fixtures.speed import needs_int8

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
    assert sum(rows) - whole < 0.4 * whole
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


def test_past_the_limit_on_memory_a_changed_frame_is_counted_whole(engine, monkeypatch):
    monkeypatch.setattr(reuse, "_PIXELS", 1000)
    memory, image = Memory(), picture(256, 256)
    memory(engine, image)
    image[:16, :16] = 0
    assert torch.equal(memory(engine, image).cells, engine(image).cells)
    assert not memory.passes


def test_another_picture_or_size_is_counted_whole(engine):
    memory = Memory()
    for image in (picture(64, 96), picture(64, 96, 1), picture(32, 32), picture(1, 1)):
        assert torch.equal(memory(engine, image).cells, engine(image).cells)


@torch.no_grad()
def test_mpcount_is_counted_whole_or_not_at_all():
    model = optimize(tiny_counter({"model.density_head.activation": "softplus"}).eval())
    model.patch_head.threshold, memory, image = 0.0, Memory(), picture(128, 128)

    def cells(image):
        return model.maps(torch.from_numpy(image).permute(2, 0, 1)[None])[0]

    first = memory(cells, image)
    assert memory(cells, image.copy()) is first
    image[:16, :16] = 0
    assert torch.equal(memory(cells, image), cells(image)) and not torch.equal(first, cells(image))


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
