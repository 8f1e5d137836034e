import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mmdgcl.functional.crossings import IN, OUT, Passage, feet, leave, line_coordinates, step

DOWN = np.array([[100.0, 0], [100, 200]])
HEIGHT = 40  # so a person is off the line beyond 2 pixels, and clear of it beyond 10
quick = settings(max_examples=150, deadline=None, derandomize=True)
# Odd numbers, so that no point lies on the line, or on the edge of a margin.
odd = st.integers(0, 150).map(lambda n: 2 * n + 1)
paths = st.lists(st.tuples(odd, odd), min_size=1, max_size=20)


def crossings(path, line=DOWN, height=HEIGHT):
    passage, found = Passage(), []
    for time, point in enumerate(path):
        passage, crossing = step(passage, line, point, height, time)
        found.append(crossing)
    return [crossing for crossing in (*found, leave(passage)) if crossing]


def directions(*arguments):
    return [direction for direction, _ in crossings(*arguments)]


def test_the_documented_directions_and_the_time_of_passing():
    assert crossings([(70, 50), (110, 50), (150, 50)]) == [(IN, 0.75)]
    assert crossings([(150, 50), (50, 50)]) == [(OUT, 0.5)]
    assert directions([(50, 150), (50, 50)], np.array([[0.0, 100], [200, 100]])) == [IN]
    assert line_coordinates(DOWN, (130, 50)) == (0.25, 30)


def test_round_the_end_and_back_through_the_line():
    assert directions([(50, 250), (150, 250), (150, 100), (50, 100)]) == [OUT]


def test_leaving_the_view_just_past_the_line_counts_but_on_it_does_not():
    assert directions([(50, 50), (105, 50)]) == [IN]
    assert directions([(50, 50), (101, 50)]) == directions([(99, 50), (150, 50)]) == []


@quick
@given(st.lists(st.floats(91, 109), max_size=50), st.sampled_from([(150, [IN]), (50, [])]))
def test_lingering_counts_once_at_most(sway, ending):
    assert directions([(x, 50) for x in (50, *sway, ending[0])]) == ending[1]


@quick
@given(paths)
def test_nobody_is_counted_beyond_the_end(path):
    assert directions([(x, y + 200) for x, y in path]) == []


@quick
@given(paths, st.sampled_from([50, 150]), st.sampled_from([50, 150]))
def test_directions_alternate_and_add_up_to_the_change_of_side(path, start, end):
    found = crossings([(start, 9), *((x, y % 200) for x, y in path), (end, 9)])
    signs, times = [sign for sign, _ in found], [time for _, time in found]
    assert sum(signs) == (end - start) / 100
    assert all(np.diff(signs)) and times == sorted(times)


@quick
@given(paths)
def test_reversing_the_line_swaps_the_directions(path):
    line = np.add(DOWN, (0, 0.123))
    assert directions(path, line[::-1]) == [-sign for sign in directions(path, line)]


@quick
@given(paths, st.floats(0, 6.3), st.floats(0.1, 10))
def test_turning_and_zooming_the_picture_changes_nothing(path, angle, zoom):
    turn = zoom * np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    line = np.add(DOWN, (0, 0.123))
    assert directions(path @ turn, line @ turn, HEIGHT * zoom) == directions(path, line)


def test_feet_stay_inside_the_picture():
    boxes = np.array([[10.0, 20, 30, 80], [-30, 50, 10, 130]])
    assert feet(boxes, (100, 200)) == pytest.approx(np.array([[20, 80], [2, 99]]))
