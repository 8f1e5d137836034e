import numpy as np
import pytest
from fixtures.media import picture
from PIL import Image, ImageDraw

from mmdgcl.io.media.frame_status import FrameWatch, picture_status
from mmdgcl.io.media.images import read_image
from mmdgcl.io.media.video import read_video

NOISE = np.random.default_rng(0).integers(0, 12, (360, 640, 1), np.uint8)


def test_a_covered_lens_and_a_no_signal_card_are_blank_but_a_dim_or_sparse_scene_is_not():
    card = Image.new("RGB", (640, 360), "navy")
    ImageDraw.Draw(card).text((240, 160), "NO SIGNAL", font_size=28)
    ImageDraw.Draw(card).text((10, 10), "2025-01-01 12:00:00", font_size=16)
    floor = Image.new("RGB", (640, 360), "grey")
    for step in range(8):
        ImageDraw.Draw(floor).circle((60 + 70 * step, 30 + 40 * step), 8, "black")
    images = [np.array(card), NOISE.repeat(3, 2), picture(360, 640) // 5, np.array(floor)]
    assert [FrameWatch()(image) for image in images] == ["blank", "blank", "ok", "ok"]


def test_a_picture_is_frozen_after_ten_seconds_until_one_head_moves():
    watch, still = FrameWatch(), picture(360, 640)
    assert [watch(still + t % 2, t) for t in (0, 5, 9, 10, 61)] == 3 * ["ok"] + 2 * ["frozen"]
    moved = still.copy()
    moved[100:106, 100:106] = 0
    assert watch(moved, 62) == "ok"


def test_a_real_empty_room_is_not_frozen(real_data):
    """Nobody is in its first five seconds, which are stretched here to a minute."""
    watch = FrameWatch()
    frames = read_video(real_data / "samples/people_indoors.mp4", "1s")
    statuses = {watch(frame.image, 12 * frame.time) for frame, _ in zip(frames, range(6))}  # noqa: B905
    assert statuses == {"ok"}


def figures(number, spacing, height, top=140):
    floor = Image.new("RGB", (640, 360), (200, 200, 195))
    draw, unit = ImageDraw.Draw(floor), height / 8
    for x in 100 + spacing * np.arange(number):
        draw.circle((x, top + unit / 2), unit * 0.6, "sienna")
        draw.rectangle((x - unit, top + unit, x + unit, top + 5 * unit), "darkred")
        draw.rectangle((x - 0.7 * unit, top + 5 * unit, x + 0.7 * unit, top + height), "navy")
    return np.array(floor)


@pytest.mark.parametrize(("number", "spacing"), [(1, 0), (3, 150), (12, 22)])
@pytest.mark.parametrize(("height", "top"), [(24, 140), (70, 140), (40, 4)])
def test_people_on_a_plain_floor_are_a_scene(number, spacing, height, top):
    assert picture_status(figures(number, spacing, height, top)) == "ok"


def static(height, width, seed=0):
    grains = np.random.default_rng(seed).integers(0, 256, (height, width), np.uint8)
    return Image.fromarray(grains).resize((640, 480), Image.Resampling.BILINEAR).convert("RGB")


@pytest.mark.parametrize("size", [(120, 160), (240, 320), (480, 640), (480, 200)])
@pytest.mark.parametrize("dressed", [False, True])
def test_static_is_noise_even_with_bars_and_text(size, dressed):
    image = static(*size)
    if dressed:
        draw = ImageDraw.Draw(image)
        draw.rectangle((0, 0, 30, 480), "black")
        draw.rectangle((0, 300, 640, 330), "black")
        draw.text((60, 20), "CH 04  2025-01-01 12:00:00", "white", font_size=24, stroke_width=1)
    assert FrameWatch()(np.array(image), 0) == "noise"


def test_someone_on_gravel_is_a_scene():
    ground = np.array(static(480, 640)) // 2 + 90
    ground[200:290, 300:330] = 20
    assert picture_status(ground) == "ok"


def test_a_frozen_picture_under_a_running_clock_is_frozen():
    def statuses(scene):
        watch = FrameWatch()
        for second in (0, 6, 12):
            image = Image.fromarray(scene(second))
            ImageDraw.Draw(image).text((400, 330), f"12:00:{second:02d}", "white", font_size=20)
            yield watch(np.array(image), second)

    assert list(statuses(lambda second: picture(360, 640))) == ["ok", "ok", "frozen"]
    assert list(statuses(lambda second: figures(1, 0, 70, top=second))) == ["ok"] * 3


@pytest.mark.parametrize("light", [1, 0.06])
def test_real_crowds_are_scenes_by_day_and_by_night(real_data, light):
    for path in sorted(real_data.glob("ShanghaiTech/*/train*/images/*.jpg"))[::25]:
        image = read_image(path)
        noise = np.random.default_rng(0).uniform(0, 3, image.shape[:2])[..., None]
        assert picture_status((image * light + noise).clip(0, 255).astype(np.uint8)) == "ok", path
