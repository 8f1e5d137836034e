import numpy as np
import pytest

from mmdgcl.functional.model_labels import Window, label_image

SIZE_HW = (400, 1000)
WHOLE = (0, 0, 1000, 400)
# Ten people in a row, whose heads are 20 pixels high.
HEADS = np.array([(60.0 + 80 * n, 110 + n) for n in range(10)])
BODIES = np.tile(HEADS, 2) + np.array((-25, -11, 25, 135))


def window(xyxy, bounds=WHOLE, score=0.99):
    return Window(bounds, np.array(xyxy, float), np.full(len(xyxy), score))


def test_each_head_gets_its_box_and_a_missed_one_an_estimate():
    labels = label_image([window(BODIES[:0:-1])], HEADS, SIZE_HW)
    assert labels.found.tolist() == [False] + [True] * 9
    assert labels.xyxy[1:] == pytest.approx(BODIES[1:])
    assert labels.head_sizes == pytest.approx(20)
    assert labels.xyxy[0] == pytest.approx([30, 94, 90, 220])


def test_a_box_without_a_head_or_around_a_group_is_no_label():
    poster, group = [900, 240, 950, 386], [0, 85, 130, 395]
    labels = label_image([window([*BODIES[1:], poster, group])], HEADS, SIZE_HW)
    assert not labels.found[0]
    assert labels.headless.tolist() == [poster]


def test_windows_are_averaged_but_not_where_their_edge_cuts_a_box():
    left = window([BODIES[0] + 2, [*BODIES[1, :3], 249]], bounds=(0, 0, 500, 251))
    labels = label_image([window(BODIES), left], HEADS, SIZE_HW)
    assert labels.xyxy[1] == pytest.approx(BODIES[1])
    left = window([BODIES[0] + 2], bounds=(0, 0, 500, 300))
    labels = label_image([window(BODIES), left], HEADS, SIZE_HW)
    assert labels.xyxy[0] == pytest.approx(BODIES[0] + 1)
