"""Ties a model's weights to a snapshot."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from mmdgcl.continual.layers import some, trained_weights
from mmdgcl.continual.snapshot import Snapshot
from mmdgcl.errors import InputError
from mmdgcl.functional.moments import kronecker_penalty
from mmdgcl.functional.penalty import capped_stiffness, quadratic_penalty


def _like(weight: Tensor, values: Tensor) -> Tensor:
    """`values` in float32, on the device and in the memory layout of `weight`."""
    return torch.empty_like(weight, dtype=torch.float32).copy_(values)


class Anchor:
    """The quadratic penalty on every weight that `optimizers` train.

    Args:
        model: The unwrapped model.
        optimizers: Their learning rates cap the penalty weights.
        snapshot: The anchors and their importances.
        strength: Lambda.
        exclude: Prefixes of the weights to leave free.
        kronecker: Spread each dense layer's importance by its Kronecker factors.

    Raises:
        InputError: The snapshot does not fit, with a message that goes on from its name.
    """

    def __init__(
        self,
        model: nn.Module,
        optimizers: Sequence[Optimizer],
        snapshot: Snapshot,
        strength: float,
        exclude: Sequence[str] = (),
        kronecker: bool = False,
    ) -> None:
        if not snapshot.importance:
            raise InputError(
                "it holds moments alone. Use it with ProjectHook or MergeHook, or take one with "
                "another estimator than `none`."
            )
        self._optimizers = optimizers
        rates = self._rates_by_weight()
        self.weights = {n: w for n, w in trained_weights(model, exclude).items() if w in rates}
        if unmatched := [
            name
            for name, weight in self.weights.items()
            if name not in snapshot.anchors or snapshot.anchors[name].shape != weight.shape
        ]:
            raise InputError(
                f"it lacks {some(unmatched)}, or has another shape there. Take the snapshot with "
                "this model and the same frozen layers, or list new layers in `exclude`."
            )
        self._importance = {name: snapshot.importance[name] for name in self.weights}
        if not any(tensor.any() for tensor in self._importance.values()):
            raise InputError(
                "none of the weights that are trained has any importance, so the penalty would "
                "do nothing. Shorten `exclude`, or freeze fewer layers."
            )
        self._anchors = {name: _like(w, snapshot.anchors[name]) for name, w in self.weights.items()}
        inputs = snapshot.moments_of(self.weights, unmoved=False) if kronecker else {}
        self._factors = {
            name: [m.scaled(1 / m.trace).to(self._anchors[name]) for m in (moments, outputs)]
            for name, moments in inputs.items()
            if (outputs := snapshot.outputs.get(name))
            and outputs.vectors.shape[1] == len(self.weights[name])
        }
        self._factor = strength * snapshot.scale()
        self._rates: list[float] = []
        self._stiffness: dict[str, Tensor] = {}

    def _rates_by_weight(self) -> dict[Tensor, float]:
        # Not below the initial rate, so that warm-up and decay leave the objective as it is.
        return {
            weight: max(float(group["lr"]), float(group.get("initial_lr", 0)))
            for optimizer in self._optimizers
            for group in optimizer.param_groups
            for weight in group["params"]
        }

    def check_unmoved(self) -> None:
        """Refuse to start from other weights than those that importance was measured at."""
        if moved := [
            name
            for name, weight in self.weights.items()
            if not torch.allclose(weight.float(), self._anchors[name], rtol=1e-3, atol=1e-6)
        ]:
            raise InputError(
                f"it was taken from other weights than training starts from ({some(moved)}). "
                "Set `load_from` to the checkpoint of the snapshot."
            )

    def _capped(self, name: str, rate: float) -> Tensor:
        importance = self._importance[name]
        if name not in self._factors:
            return _like(self.weights[name], capped_stiffness(importance, self._factor, rate))
        # The layer's total is the same as on the diagonal, so one lambda serves both.
        spread = torch.outer(*(moments.spectrum() for moments in self._factors[name]))
        return capped_stiffness(spread * float(importance.sum()), self._factor, rate)

    def penalty(self) -> Tensor:
        """Return the penalty at the present weights, as a float32 scalar."""
        by_weight = self._rates_by_weight()
        rates = [by_weight[weight] for weight in self.weights.values()]
        if rates != self._rates:
            self._rates = rates
            self._stiffness = dict(
                zip(self.weights, map(self._capped, self.weights, rates), strict=True)
            )
        terms = []
        if diagonal := [name for name in self.weights if name not in self._factors]:
            parts = self.weights, self._anchors, self._stiffness
            terms.append(quadratic_penalty(*([part[name] for name in diagonal] for part in parts)))
        for name, (inputs, outputs) in self._factors.items():
            with torch.autocast(self.weights[name].device.type, enabled=False):
                change = (self.weights[name].float() - self._anchors[name]).flatten(1)
                terms.append(kronecker_penalty(change, inputs, outputs, self._stiffness[name]))
        return torch.stack(terms).sum()
