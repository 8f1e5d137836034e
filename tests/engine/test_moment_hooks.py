"""The projected update, the merge and the Kronecker penalty, on real Runners against numpy."""

import numpy as np
import pytest
import torch
from fixtures.ewc import (
    LR,
    NEW,
    NEW_G,
    OLD,
    OLD_G,
    Line,
    Points,
    hand_snapshot,
    line_runner,
    moment_methods,
    moment_results,
    weights_of,
)
from torch import nn
from torch.utils.data import DataLoader

from mmdgcl.continual.importance_pass import take_snapshot
from mmdgcl.continual.layers import MomentRecorder
from mmdgcl.continual.snapshot import Snapshot
from mmdgcl.errors import InputError

METHODS = list(moment_results())


def dense(moments):
    return moments.times(torch.eye(moments.vectors.shape[1])).numpy()


@pytest.fixture
def tune(tmp_path):
    torch.save(Line().state_dict(), tmp_path / "old.pth")
    hand_snapshot().save(tmp_path / "snapshot.safetensors")

    def tune(method, snapshot=str(tmp_path / "snapshot.safetensors"), **options):
        ewc, hooks = moment_methods(snapshot)[method]
        old = str(tmp_path / "old.pth")
        runner = line_runner(tmp_path / "run", ewc, hooks=hooks, load_from=old, **options)
        runner.train()
        return runner

    return tune


@pytest.mark.parametrize("method", METHODS)
def test_a_resumed_run_ends_where_numpy_does(tune, tmp_path, method):
    tune(method, epochs=3)
    runner, expected = tune(method, resume=True), moment_results()[method]
    assert weights_of(runner) == pytest.approx(expected, abs=3e-3)
    saved = torch.load(tmp_path / "run/epoch_6.pth")["state_dict"]["line.weight"]
    assert saved[0].numpy() == pytest.approx(expected, abs=3e-3)
    take_snapshot(Line(), DataLoader(Points(NEW))).save(tmp_path / "snapshot.safetensors")
    with pytest.raises(InputError, match="resumed checkpoint was not trained with it"):
        tune(method, resume=True, epochs=8)


@pytest.mark.parametrize("method", METHODS)
def test_bfloat16_and_accumulation_change_nothing(tune, method):
    wrapper = dict(type="AutocastOptimWrapper", dtype="bfloat16", accumulative_counts=2)
    runner = tune(method, batch=2, wrapper=wrapper)
    assert weights_of(runner) == pytest.approx(moment_results()[method], abs=0.02)


@pytest.mark.parametrize("method", ["project", "merge"])
def test_moments_beside_the_weights_are_found_and_tied_to_them(tune, tmp_path, method):
    with pytest.raises(InputError, match="carries no input moments"):
        tune(method, None)
    unlabelled = DataLoader(Points([(x, "nan") for x, _ in OLD]))
    take_snapshot(Line(), unlabelled, "none").save(tmp_path / "old.moments.safetensors")
    assert weights_of(tune(method, None)) == pytest.approx(moment_results()[method], abs=3e-3)
    torch.save(Line((1.01, 1.0)).state_dict(), tmp_path / "old.pth")
    with pytest.raises(InputError, match="from other weights"):
        tune(method, None)


@pytest.mark.parametrize("method", METHODS)
def test_a_snapshot_without_what_a_method_needs_is_refused(tune, tmp_path, method):
    lacking = dict(estimator="none") if method == "kronecker" else dict(rank=0)
    take_snapshot(Line(), DataLoader(Points(OLD)), **lacking).save(
        tmp_path / "snapshot.safetensors"
    )
    with pytest.raises(InputError, match=r"moments alone|no input moments"):
        tune(method)


@pytest.mark.parametrize(("exclude", "moves"), [((), False), ("line.bias", True)])
@pytest.mark.parametrize("kind", ["ProjectHook", "MergeHook"])
def test_weights_without_moments_stay_unless_excluded(tmp_path, kind, exclude, moves):
    model = Line()
    model.line.bias = nn.Parameter(torch.zeros(1))
    torch.save(model.state_dict(), tmp_path / "old.pth")
    take_snapshot(model, DataLoader(Points(OLD))).save(tmp_path / "old.moments.safetensors")
    hooks = dict(own=dict(type=kind, exclude=exclude))
    line_runner(
        tmp_path, None, model=model, hooks=hooks, load_from=str(tmp_path / "old.pth")
    ).train()
    assert bool(model.line.bias.any()) == moves


@pytest.mark.parametrize("kind", ["EWCHook", "ProjectHook", "MergeHook", "AverageHook"])
def test_a_layer_that_load_from_leaves_out_trains_freely(tmp_path, kind):
    class Headed(Line):
        def __init__(self, width):
            super().__init__()
            self.head = nn.Linear(1, width)
            nn.init.ones_(self.head.weight), nn.init.zeros_(self.head.bias)

        def forward(self, inputs, data_samples=None, mode="tensor"):
            output = self.head(self.line(inputs)).mean(1)
            return output if mode == "tensor" else {"loss": (output - data_samples).square().mean()}

    torch.save(Headed(1).state_dict(), tmp_path / "old.pth")
    take_snapshot(Headed(1), DataLoader(Points(OLD))).save(path := str(tmp_path / "snapshot"))
    options = dict(load_from=str(tmp_path / "old.pth"), cfg=dict(load_exclude=["head"]))
    hooks, model = dict(own=dict(type=kind, snapshot=path)), Headed(2)
    line_runner(tmp_path, None, 1, model=model, hooks=hooks, **options).train()
    # One step against the gradient, which is the mean error of -1.25.
    assert model.head.bias.tolist() == pytest.approx([1.25 * LR] * 2)


def test_domains_add_up_in_a_file_of_the_same_size(tmp_path):
    total, new = hand_snapshot(), take_snapshot(Line(), DataLoader(Points(NEW)))
    total.save(tmp_path / "first")
    for _ in range(2):
        new.after(total, decay=0.5).save(tmp_path / "all")
        total = Snapshot.load(tmp_path / "all")
    assert dense(total.inputs["line.weight"]) == pytest.approx(1.5 * NEW_G + OLD_G / 4, abs=5e-3)
    assert (total.domains, total.outputs["line.weight"].trace) == (1.75, pytest.approx(1))
    sizes = [(tmp_path / name).stat().st_size for name in ("first", "all")]
    assert sizes[1] == pytest.approx(sizes[0], abs=32)


@pytest.mark.parametrize(
    "options",
    [dict(padding=1), dict(stride=2, padding=(0, 2), dilation=(1, 2)), dict(padding="same")],
)
def test_a_convolutions_moments_give_the_mean_square_of_its_outputs(options):
    torch.manual_seed(0)
    layer, x = nn.Conv2d(2, 3, 3, bias=False, **options), torch.randn(2, 2, 7, 9) + 1
    recorder = MomentRecorder(layer, {"weight": layer.weight}, rank=18)
    with recorder.recording():
        y = layer(x).detach().transpose(0, 1).flatten(1).numpy()
    recorder.add_inputs(0)
    weight = layer.weight.detach().flatten(1).numpy()
    found = weight @ dense(recorder.result()[0]["weight"]) @ weight.T
    assert found == pytest.approx(y @ y.T / y.shape[1], abs=1e-4)


@pytest.mark.parametrize(("copies", "tolerance"), [(1, 1e-5), (200, 0.03)])
def test_a_position_counts_by_the_gradient_at_its_output(copies, tolerance):
    layer, x = nn.Linear(3, 2), torch.eye(3).repeat(copies, 1)
    pulls = torch.tensor([[3.0, 4], [0, 15], [0, 0]]).repeat(copies, 1)
    recorder = MomentRecorder(layer, {"weight": layer.weight}, rank=3)
    for seed in range(8):
        with recorder.recording():
            (layer(x).mul_(1) * pulls).sum().backward()
        recorder.add_inputs(seed)
    found = dense(recorder.result()[0]["weight"])
    assert found == pytest.approx(np.diag([5, 15, 0]) / 20, abs=tolerance)


def test_the_output_factor_is_that_of_the_gradients_at_the_outputs():
    layer, x = nn.Linear(3, 2, bias=False), torch.tensor([[1.0, 2, 2]])
    recorder = MomentRecorder(layer, {"weight": layer.weight}, rank=3)
    with recorder.recording():
        (layer(x) @ torch.tensor([3.0, 4])).backward()
    recorder.add_inputs(0)
    recorder.add_gradients({"weight": layer.weight.grad}, 1.0)
    assert dense(recorder.result()[1]["weight"]) == pytest.approx(np.outer([3, 4], [3, 4]) / 25)
