import json
import random
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from fixtures.ewc import (
    IMPORTANCE,
    OLD,
    OLD_G,
    STIFFNESS,
    Awkward,
    Line,
    Points,
    awkward_snapshot,
    hand_snapshot,
)
from safetensors.torch import save_file
from torch.testing import assert_close
from torch.utils.data import DataLoader

from mmdgcl.continual.importance_pass import take_snapshot
from mmdgcl.continual.snapshot import FORMAT, Snapshot
from mmdgcl.errors import InputError
from mmdgcl.functional.moments import Moments

SAMPLE = Path(__file__).parents[1] / "samples" / "snapshot_v1.safetensors"


def stiffness(snapshot):
    return (snapshot.scale() * snapshot.importance["line.weight"]).flatten().numpy()


@pytest.mark.parametrize("estimator", IMPORTANCE)
def test_importance_equals_the_case_worked_by_hand(estimator):
    snapshot = hand_snapshot(estimator)
    assert snapshot.importance["line.weight"].tolist() == [list(IMPORTANCE[estimator])]
    assert stiffness(snapshot).sum() == pytest.approx(STIFFNESS.sum())


def test_lambda_is_free_of_the_units_of_weights_and_loss():
    # Inputs 10 times as large with weights a tenth are the same model, and a loss 9 times as
    # large needs a penalty 9 times as large.
    points = [((30 * x1, 30 * x2), 3 * y) for (x1, x2), y in OLD]
    snapshot = take_snapshot(Line((0.1, 0.1)), DataLoader(Points(points)))
    assert stiffness(snapshot) == pytest.approx(9 * STIFFNESS * 10**2, rel=1e-4)


@pytest.mark.parametrize("loader", [dict(batch_size=4, shuffle=True), dict(num_workers=1)])
def test_importance_does_not_depend_on_the_loader(loader):
    assert_close(awkward_snapshot(**loader).importance, awkward_snapshot().importance)


def test_the_seed_and_the_cap_choose_the_images():
    two, others = (awkward_snapshot(max_images=2, seed=seed) for seed in (0, 1))
    assert (two.images, awkward_snapshot(max_images=99).images) == (2, 5)
    assert not torch.equal(two.importance["line.weight"], others.importance["line.weight"])


def test_the_pass_leaves_everything_as_it_was(capsys):
    model = Awkward()
    model.dropout.eval()
    model.line.weight.grad = torch.full((1, 2), 7.0)

    def state():
        streams = random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state()
        tensors = {name: tensor.tolist() for name, tensor in model.state_dict().items()}
        return *streams[:2], streams[2].tolist(), tensors, [m.training for m in model.modules()]

    before = state()
    with torch.no_grad(), torch.autocast("cpu"):
        snapshot = awkward_snapshot(model)
    assert state() == before
    assert model.line.weight.grad.tolist() == [[7, 7]] and model.norm.weight.grad is None
    assert_close(snapshot.importance, awkward_snapshot().importance, rtol=0, atol=0)
    assert "5/5" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("points", "message"),
    [([], "no images"), ([((1, 1), 2)], "every importance is zero"), ([((1, 1), "nan")], "is nan")],
)
def test_old_data_that_gives_no_importance_is_refused(points, message):
    with pytest.raises(InputError, match=message):
        take_snapshot(Line(), DataLoader(Points(points)))


def test_a_snapshot_past_the_limit_is_refused(tmp_path):
    with (tmp_path / "huge.safetensors").open("wb") as file:
        file.truncate(33 * 2**30)  # Sparse, so it takes no space.
    with pytest.raises(InputError, match=r"huge\.safetensors holds more than 32 GiB"):
        Snapshot.load(tmp_path / "huge.safetensors")


@pytest.mark.parametrize("version", [1, 2])
def test_the_stored_samples_open(version):
    snapshot = Snapshot.load(SAMPLE.with_name(f"snapshot_v{version}.safetensors"))
    moments = [m.times(torch.eye(2)).numpy() for m in snapshot.inputs.values()]
    assert moments == [pytest.approx(OLD_G, abs=2e-3)] * (version - 1)
    assert snapshot.anchors["line.weight"].tolist() == [[1, 1]]
    assert stiffness(snapshot) == pytest.approx(STIFFNESS)
    assert (snapshot.estimator, snapshot.images) == ("log_fisher", 2)


def write_header(path, header):
    save_file({"weight": torch.ones(1)}, path, header and {FORMAT: json.dumps(header)})


def write_moments(path, values):
    moments = Moments(torch.eye(2), torch.tensor(values))
    replace(hand_snapshot(), inputs={"line.weight": moments}).save(path)


def write_importance(path, values):
    replace(hand_snapshot(), importance={"line.weight": torch.tensor(values)}).save(path)


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda path: None, "no such snapshot"),
        (lambda path: path.write_bytes(SAMPLE.read_bytes()[:-4]), "not a whole snapshot"),
        (lambda path: torch.save(Line().state_dict(), path), "not a whole snapshot"),
        (lambda path: write_header(path, None), "not a whole snapshot"),
        (lambda path: write_header(path, {"version": 3}), "version 3"),
        (lambda path: write_importance(path, [[-1.0, 5.0]]), "negative"),
        (lambda path: write_importance(path, [[0.0, 0.0]]), "zero"),
        (lambda path: write_importance(path, [1.0]), "shape"),
        (lambda path: write_moments(path, [2.0, 1.0]), "shape"),
        (lambda path: write_moments(path, [2.0, 1.0, -1.0]), "not positive"),
        (lambda path: write_moments(path, [2.0, float("nan"), 1.0]), "not finite"),
    ],
)
def test_a_bad_file_is_named(tmp_path, write, message):
    write(tmp_path / "old.safetensors")
    with pytest.raises(InputError, match=rf"old\.safetensors.*{message}"):
        Snapshot.load(tmp_path / "old.safetensors")
