"""Scores on resampled images, against the metric itself on really repeated images."""

import numpy as np
import pytest

from mmdgcl.evaluation.metrics import CountMetric, MissRateMetric
from mmdgcl.evaluation.resampling import resampled
from mmdgcl.functional.metrics.resampling import draw_images


def image(rng, index):
    people = rng.randint(4)
    xywh = np.column_stack([200 * np.arange(people), np.zeros(people), [[30, 80]] * people or []])
    xywh = xywh.reshape(-1, 4) if people else np.empty((0, 4))
    traits = [(0, rng.rand() < 0.2, 80, rng.choice([0.4, 1, 1])) for _ in range(people)]
    found = np.concatenate([xywh[rng.rand(people) < 0.8], [[900, 0, 30, 80]] * 2])
    return dict(
        id=index,
        size_hw=(500, 1000),
        truth=np.column_stack([xywh, np.reshape(traits, (-1, 4))]),
        found=np.column_stack([found, rng.rand(len(found))]),
    )


@pytest.mark.parametrize(("protocol", "key"), [("citypersons", "reasonable"), ("crowdhuman", "mr")])
def test_the_miss_rate_of_a_draw(protocol, key):
    rng = np.random.RandomState(0)
    results = [image(rng, index) for index in range(30)]
    metric, counts = MissRateMetric(protocol, coco_ap=False), draw_images(30, seed=0, draws=8)
    expected = [
        metric.compute_metrics([r | {"id": n} for n, r in enumerate(np.repeat(results, count))])[
            key
        ]
        for count in counts
    ]
    assert len(set(expected)) == 8
    assert resampled(metric, results, key, counts) == pytest.approx(expected)
    assert resampled(metric, results, "coco_ap", counts) is None


def test_the_count_error_of_a_draw():
    counts = np.array([[3, 0, 0], [0, 1, 2]])
    assert resampled(CountMetric(), [(5, 4), (0, 3), (9, 3)], "mae", counts).tolist() == [1, 5]
