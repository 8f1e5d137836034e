import math

import numpy as np
import pytest
from fixtures.box import detections_of, person, truth_of
from hypothesis import given, settings
from hypothesis import strategies as st

from mmdgcl.errors import InputError
from mmdgcl.functional.detection_scores import score_detections
from mmdgcl.functional.metrics import box_matching
from mmdgcl.functional.metrics.subsets import SUBSETS, Subset, resolve_subsets

KEY = {"citypersons": "reasonable", "crowdhuman": "mr"}
POINTS = (0.01, 0.0178, 0.0316, 0.0562, 0.1, 0.1778, 0.3162, 0.5623, 1)


def hit(x, score):
    return (x, 0, 40, 100, score)


def tally(people, found, protocol):
    """(true, false) positives on one image."""
    curve = score_detections(truth_of(people), detections_of(found), protocol).curves[KEY[protocol]]
    return curve.true_positives.max(initial=0), curve.false_positives.max(initial=0)


@pytest.mark.parametrize(
    ("people", "found", "citypersons", "crowdhuman"),
    [
        pytest.param([], [], (0, 0), (0, 0), id="nothing"),
        pytest.param([], [hit(0, 1)], (0, 1), (0, 1), id="empty scene"),
        pytest.param([person(0)], [hit(0, 1), hit(1, 0.5)], (1, 1), (1, 1), id="duplicate"),
        pytest.param([person(0)], [(0, 0, 20, 100, 1)], (1, 0), (0, 1), id="IoU of one half"),
        pytest.param([person(0)], [(9, 0, 0, 100, 1)], (0, 1), (0, 1), id="no area"),
        pytest.param(
            [person(0, w=500, ignore=True)], [hit(0, 1), hit(99, 1)], (0, 0), (0, 0), id="region"
        ),
        pytest.param([person(0, ignore=True)], [hit(20, 1)], (0, 0), (0, 1), id="half covered"),
        pytest.param(
            [person(0, w=15, ignore=True), person(25, w=15, ignore=True)],
            [hit(0, 1)],
            (0, 1),
            (0, 1),
            id="regions do not add up",
        ),
        pytest.param(
            [person(0, ignore=True), person(5)], [hit(0, 1)], (1, 0), (1, 0), id="person first"
        ),
        # The first detection fits both alike; the second fits only the earlier box.
        pytest.param(
            [person(100), person(120)], [hit(110, 1), hit(95, 0.5)], (2, 0), (1, 1), id="tie"
        ),
        pytest.param([person(0, visibility=0.3)], [hit(0, 1)], (0, 0), (1, 0), id="out of range"),
        pytest.param([person(-60, w=100)], [hit(0, 1)], (0, 1), (1, 0), id="over the border"),
        pytest.param([], [(0, 0, 9, 39.9, 1), (0, 0, 9, 40, 1)], (0, 1), (0, 2), id="short"),
        pytest.param(
            [person(0)], [hit(0, 0.1)] + [hit(500, 1)] * 1000, (0, 1000), (1, 1000), id="top 1000"
        ),
    ],
)
def test_matching_by_hand(people, found, citypersons, crowdhuman):
    assert tally(people, found, "citypersons") == citypersons
    assert tally(people, found, "crowdhuman") == crowdhuman


def test_sampling_by_hand():
    # Ten images, four people: hit, false, hit, false, hit. FPPI 0, .1, .1, .2, .2.
    truth = truth_of([person(100 * i) for i in range(4)], *[[]] * 9)
    found = detections_of([hit(0, 0.9), hit(100, 0.7), hit(200, 0.5)], [hit(0, 0.8), hit(0, 0.6)])
    city = score_detections(truth, found).values["reasonable"]
    assert city == pytest.approx(100 * (0.75**4 * 0.5**2 * 0.25**3) ** (1 / 9))
    crowd = score_detections(truth, found, "crowdhuman").values
    assert crowd["mr"] == pytest.approx(100 * (0.75**5 * 0.5 * 0.25**3) ** (1 / 9))
    assert crowd["ap"] == pytest.approx(100 * ((1 / 2 + 2 / 3) / 2 + (2 / 4 + 3 / 5) / 2) / 4)


def test_a_point_that_no_position_reaches_has_no_recall():
    truth = truth_of([person(0), person(100)], [])
    found = detections_of([hit(0, 0.5)], [hit(0, 0.9)])
    assert score_detections(truth, found).values["reasonable"] == pytest.approx(
        100 * 0.5 ** (2 / 9)
    )


@pytest.mark.parametrize("protocol", KEY)
def test_no_detections_miss_everyone(protocol):
    truth = truth_of([person(0)], [])
    values = score_detections(truth, detections_of(), protocol, jaccard=True, coco=True).values
    assert (values[KEY[protocol]], values["ji"], values["coco_ap"]) == (100, 0, 0)
    assert values.get("ap", 0) == 0


@pytest.mark.parametrize("protocol", KEY)
@pytest.mark.parametrize("boxes", [[], [person(0, ignore=True)]])
def test_without_people_every_score_is_undefined(protocol, boxes):
    found = detections_of([hit(500, 1)])
    values = score_detections(truth_of(boxes), found, protocol, jaccard=True, coco=True).values
    assert set(values.values()) == {None}


def test_equal_scores_pool_by_image_id():
    found = detections_of([hit(0, 0.5)], [hit(0, 0.5)])
    for ids, first in (([2, 10], 1), ([10, 2], 0)):
        curve = score_detections(truth_of([person(0)], [], ids=ids), found).curves["reasonable"]
        assert curve.true_positives[0] == first


def test_both_ends_of_a_range_count():
    truth = truth_of([person(0, h=h, visibility=0.65) for h in (49, 50, 75, 76)])
    people = {name: c.people for name, c in score_detections(truth, detections_of()).curves.items()}
    assert people == dict(reasonable=3, small=2, heavy=3, all=4, bare=0, partial=3, heavy_reploss=3)


def test_jaccard_index_by_hand():
    # Above 0.3 the first image has 1 match in 2, the second 1 in 1; the third does not count.
    truth = truth_of([person(0), person(100)], [person(0), person(300, w=200, ignore=True)], [])
    found = detections_of([hit(0, 0.9), hit(500, 0.25)], [hit(0, 0.8), hit(350, 0.9)], [])
    assert score_detections(truth, found, jaccard=True).values["ji"] == pytest.approx(75)


def test_coco_ap_by_hand():
    # An IoU of 0.72 passes five of COCO's ten thresholds; the region excuses the other detection.
    truth = truth_of([person(0), person(300, w=200, ignore=True)])
    found = detections_of([(0, 0, 40, 72, 0.5), hit(350, 0.9)])
    values = score_detections(truth, found, coco=True).values
    assert [values[f"coco_ap{iou}"] for iou in ("", 50, 75)] == pytest.approx([50, 100, 0])


def plain_miss_rate(images, results, protocol, subset, size=60):
    """The protocols' rules, one box at a time."""
    crowd = protocol == "crowdhuman"

    def corners(x, y, w, h):
        box = (x, y, x + w, y + h)
        tops = (size - 1, size - 1, size, size)
        return [min(max(v, 0), top) for v, top in zip(box, tops, strict=True)] if crowd else box

    def overlap(a, b, of_union):
        area_a, area_b = ((box[2] - box[0]) * (box[3] - box[1]) for box in (a, b))
        sides = [max(0, min(a[k + 2], b[k + 2]) - max(a[k], b[k])) for k in (0, 1)]
        shared = sides[0] * sides[1]
        return shared and shared / (area_a + area_b - shared if of_union else area_a)

    def beats(value, bar):
        return value > bar if crowd else value >= bar

    (h0, h1), (v0, v1) = subset.height, subset.visibility
    outcomes, people = [], 0
    for boxes, found in zip(images, results, strict=True):
        free, regions = [], []
        for *box, visibility, ignore in boxes:
            counts = not ignore and h0 <= box[3] <= h1 and v0 <= visibility <= v1
            (free if counts else regions).append(corners(*box))
        people += len(free)
        for *box, score in sorted(found, key=lambda row: -row[4]):
            if not h0 / 1.25 <= box[3] < h1 * 1.25:
                continue
            best, bar = None, 0.5
            for k, other in enumerate(free):
                if beats(iou := overlap(corners(*box), other, True), bar):
                    best, bar = k, iou
            if best is not None:
                del free[best]
                outcomes.append((score, True))
            elif not any(beats(overlap(corners(*box), other, False), 0.5) for other in regions):
                outcomes.append((score, False))
    if not people:
        return None
    flags = [flag for _, flag in sorted(outcomes, key=lambda pair: -pair[0])]
    steps = [
        (flags[:n].count(False) / len(images), 1 - flags[:n].count(True) / people)
        for n in range(len(flags) + 1)
    ]
    if crowd:
        rates = [next((m for fppi, m in steps if fppi >= p), steps[-1][1]) for p in POINTS]
    else:
        rates = [[m for fppi, m in steps if fppi <= p][-1] for p in POINTS]
    return 100 * math.prod(rates) ** (1 / 9)


# A coarse grid, so that ties and overlaps of exactly one half are common.
grid_boxes = st.tuples(
    *[st.sampled_from([-10, 0, 10, 20])] * 2, *[st.sampled_from([30, 40, 50, 60, 80])] * 2
)
labelled = st.builds(
    lambda box, seen, ignore: (*box, seen, ignore),
    grid_boxes,
    st.sampled_from([1, 0.65, 0.3]),
    st.sampled_from([False, False, False, True]),
)
detected = st.builds(lambda box, s: (*box, s), grid_boxes, st.sampled_from([0.2, 0.5, 0.9]))
scenes = st.tuples(st.lists(labelled, max_size=7), st.lists(detected, max_size=7))


@settings(max_examples=80)
@given(st.lists(scenes, min_size=1, max_size=5))
def test_equals_the_rules_applied_one_box_at_a_time(pairs):
    images, results = zip(*pairs, strict=True)
    truth, found = truth_of(*images, size_hw=(60, 60)), detections_of(*results)
    for protocol, subsets in (("citypersons", SUBSETS), ("crowdhuman", {"mr": Subset()})):
        values = score_detections(truth, found, protocol).values
        for name, subset in subsets.items():
            assert values[name] == pytest.approx(plain_miss_rate(images, results, protocol, subset))


def test_pairs_do_not_depend_on_the_size_of_a_batch(monkeypatch):
    rng = np.random.default_rng(0)
    truth = truth_of(*[[person(x) for x in xs] for xs in rng.uniform(0, 200, (3, 20))])
    found = detections_of(*[[hit(x, 1) for x in xs] for xs in rng.uniform(0, 200, (3, 20))])
    monkeypatch.setattr(box_matching, "_PAIRS_AT_ONCE", 7)
    pairs = box_matching.find_overlaps(truth, found)
    near = np.abs(found.xywh[:, :1] - truth.xywh[:, 0]) <= 20
    expected = np.argwhere(near & (found.image[:, None] == truth.image)).tolist()
    assert sorted(np.c_[pairs.detection, pairs.box].tolist()) == expected


def test_own_subsets_stand_beside_named_ones():
    subsets = resolve_subsets(["Heavy", {"near": dict(height=(100, None))}])
    assert {name: str(subset) for name, subset in subsets.items()} == {
        "heavy": "height >= 50, visibility 0.2..0.65",
        "near": "height >= 100, visibility any",
    }


@pytest.mark.parametrize(
    ("protocol", "subsets", "message"),
    [
        ("kitti", None, "no protocol 'kitti'"),
        ("crowdhuman", ["heavy"], "choose the citypersons protocol"),
        ("citypersons", "resonable", "did you mean 'reasonable'"),
        ("citypersons", {"a": dict(height=(75, 50))}, "a low and a high end"),
        ("citypersons", {"a": dict(width=(1, 2))}, "`height` or `visibility`"),
        ("citypersons", {"a": dict(visibility=(65, 100))}, "as a fraction"),
        ("citypersons", {"heavy": dict(height=(1, 2))}, "another name"),
        ("citypersons", {"ji": dict(height=(1, 2))}, "rename"),
    ],
)
def test_mistaken_settings(protocol, subsets, message):
    with pytest.raises(InputError, match=message):
        score_detections(truth_of([]), detections_of(), protocol, subsets)


@pytest.mark.parametrize(
    ("people", "found", "subset", "expected"),
    [
        pytest.param([person(10, 10, 10)], [(-35, 10, 100, 100, 1)], "all", (1, 1, 0), id="0.41"),
        pytest.param([person(4, 10)], [(4, 10, 40, 100, 1)], "all", (0, 0, 0), id="at the edge"),
        pytest.param([person(1955, 5)], [], "all", (1, 0, 0), id="5 pixels from it"),
        pytest.param([person(1956, 5)], [], "all", (0, 0, 0), id="4 from the far edge"),
        pytest.param([person(9, 9, h=80), person(99, 9, h=30)], [], "medium", (1, 0, 0), id="80"),
        pytest.param([person(9, 9)], [], "partial", (0, 0, 0), id="unoccluded"),
        pytest.param(
            [person(10, 10, 300, visibility=0.3)],
            [(10, 10, 41, 100, 1)],
            "reasonable",
            (0, 0, 0),
            id="ignored people keep their width",
        ),
        pytest.param(
            [person(10, 10, 300, visibility=0.3)],
            [(10, 10, 41, 100, 1)],
            "heavy",
            (1, 0, 1),
            id="counted people do not",
        ),
        pytest.param([], [hit(9, 1)] * 1001, "all", (0, 0, 1001), id="no limit"),
    ],
)
def test_caltechs_rules(people, found, subset, expected):
    """People, true and false positives, by hand from the toolbox's dbEval.m and bbGt.m."""
    curve = score_detections(truth_of(people), detections_of(found), "caltech").curves[subset]
    totals = (curve.true_positives.max(initial=0), curve.false_positives.max(initial=0))
    assert (curve.people, *totals) == expected


def test_caltech_reads_the_curve_at_exact_powers_of_ten():
    # One false positive in 56.2 images lies above 10^-1.75, and below CityPersons' 0.0178.
    truth = truth_of([person(10, 10), person(500, 10)], *[[]] * 280)
    found = detections_of([(900, 10, 41, 100, 1)] * 5 + [(10, 10, 41, 100, 0.5)])
    for protocol, points in (("caltech", 7), ("citypersons", 8)):
        value = score_detections(truth, found, protocol).values["reasonable"]
        assert value == pytest.approx(100 * 0.5 ** (points / 9))
