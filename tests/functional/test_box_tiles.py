import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from mmdgcl.functional.box_tiles import merge, refine

SIZE_HW = (600, 800)
# Each pixel holds its own x and y, so a detector can tell which tile it was given.
IMAGE = np.stack(np.meshgrid(*map(np.arange, SIZE_HW[::-1])), -1)


def limited_detector(people, limit):
    """It sees the first `limit` people, and of those at a tile's edge the part inside."""

    def detect(tile):
        corner, size = np.tile(tile[0, 0], 2), np.tile(tile.shape[1::-1], 2)
        boxes = (people - corner).clip(0, size)
        boxes = boxes[(boxes[:, 2:] > boxes[:, :2]).all(1)][:limit]
        return np.column_stack([boxes, np.full(len(boxes), 0.9), np.zeros(len(boxes))])

    return detect


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(0, 300))
def test_everyone_is_found_once_and_whole(seed, number):
    random = np.random.default_rng(seed)
    corners = random.random((number, 2)) * (780, 560)
    crowd = np.hstack([corners, corners + random.uniform((8, 20), (20, 40), (number, 2))])
    people = np.vstack([[250, 100, 550, 590], crowd])  # One is larger than any overlap.
    detect = limited_detector(people, 60)
    found, saturated = refine(detect, IMAGE, detect(IMAGE), lambda boxes: len(boxes) >= 60, 0.5)
    assert not saturated
    np.testing.assert_allclose(np.sort(found[:, :4], 0), np.sort(people, 0))


def test_a_crowd_that_no_tile_can_hold_is_reported():
    people = np.array([[100.0, 100, 110, 120]]) + np.linspace(0, 5, 30)[:, None]
    detect = limited_detector(people, 10)
    found, saturated = refine(detect, IMAGE, detect(IMAGE), lambda boxes: len(boxes) >= 10, 0.5)
    assert saturated and len(found) == 10


def test_only_boxes_of_one_class_in_different_tiles_are_merged():
    pair = np.array([[0, 0, 10, 20, 0.9, 0], [1, 0, 11, 20, 0.8, 0]])
    again = np.array([[1, 0, 11, 20, 0.85, 0], [0, 0, 10, 20, 0.7, 0], [0, 0, 10, 20, 0.6, 1]])
    assert merge([pair, again])[:, 4].tolist() == [0.9, 0.85, 0.6]
