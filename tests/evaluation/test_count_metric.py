import pickle

import pytest
import torch
from mmengine.evaluator import DumpResults, Evaluator

from mmdgcl.evaluation.domains import bind_evaluator
from mmdgcl.evaluation.metrics import CountMetric
from mmdgcl.evaluation.resampling import with_intervals
from mmdgcl.structures import CountDataSample, CountMap


def sample(*heads):
    """The counter finds one head, at (18, 18) of a 128-pixel square."""
    cells = torch.zeros(32, 32)
    cells[4, 4] = 1
    return CountDataSample(
        pred_map=CountMap(cells, 4, (0, 0, 0, 0), (128, 128)),
        pred_count=1.0,
        gt_points=torch.tensor(heads).reshape(-1, 2).float(),
        gt_count=len(heads),
    )


def test_game_and_f1_are_options():
    samples = [sample((19, 18)), sample((100, 100)), sample((18, 24), (100, 100))]

    def scores(**options):
        evaluator = Evaluator(CountMetric(**options))
        evaluator.process(samples)
        return evaluator.evaluate(3)

    assert scores() == pytest.approx(dict(mae=1 / 3, rmse=3**-0.5, bias=-1 / 3))
    assert scores(game=True)["game1"] == pytest.approx((0 + 2 + 1) / 3)
    assert scores(f1=True, radius=4)["f1"] == pytest.approx(2 * 1 / (3 + 4))
    wide = scores(f1=True, radius=8)
    assert (wide["precision"], wide["recall"]) == pytest.approx((2 / 3, 2 / 4))


def test_intervals_and_a_dump_for_each_domain(tmp_path):
    for domain, samples in {"a": [sample()] * 3, "b/c": [sample(), sample((1, 1))] * 2}.items():
        evaluator = Evaluator([CountMetric(prefix="n"), DumpResults(str(tmp_path / "out.pkl"))])
        bind_evaluator(evaluator, [], domain)
        evaluator.process(samples)
        scores = with_intervals(evaluator, len(samples))
    # One sample in sixteen holds only errors of 0, and one only errors of 1.
    assert (scores["n/mae_low"], scores["n/mae"], scores["n/mae_high"]) == (0, 0.5, 1)
    dumps = {path.name: len(pickle.loads(path.read_bytes())) for path in tmp_path.iterdir()}
    assert dumps == {"out.a.pkl": 3, "out.b%2Fc.pkl": 4}
