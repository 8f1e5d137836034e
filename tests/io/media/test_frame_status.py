import numpy as np
from fixtures.media import picture
from PIL import Image, ImageDraw

from mmdgcl.io.media.frame_status import FrameWatch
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
