"""How much each weight matters to the old data, from the gradients of single images."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from mmdgcl.errors import InputError

# log L is singular at zero, so smaller losses count as this.
LOSS_FLOOR = 1e-6


@dataclass(frozen=True)
class Estimator:
    """How the gradients of single images become importances."""

    of_log: bool
    """Differentiate log L, and not L."""
    square_first: bool
    """Average the squares, and not square the average."""
    of_outputs: bool = False
    """Average the gradient's size, and not of L but of the outputs' squared length: no labels."""


ESTIMATORS = {
    "log_fisher": Estimator(of_log=True, square_first=True),
    "fisher": Estimator(of_log=False, square_first=True),
    "log_squared_mean": Estimator(of_log=True, square_first=False),
    "squared_mean": Estimator(of_log=False, square_first=False),
    "mas": Estimator(of_log=False, square_first=False, of_outputs=True),
}
DEFAULT_ESTIMATOR = "log_fisher"


def get_estimator(name: str) -> Estimator:
    """Return the estimator of this name, or raise `InputError`."""
    if name not in ESTIMATORS:
        raise InputError(f"There is no estimator {name!r}; choose from {', '.join(ESTIMATORS)}.")
    return ESTIMATORS[name]


class ImportanceSums:
    """Running sums over images, in float32 whatever the weights' type."""

    def __init__(self, weights: Sequence[Tensor], estimator: str = DEFAULT_ESTIMATOR) -> None:
        self.estimator = get_estimator(estimator)
        self.sums = [torch.zeros_like(weight, dtype=torch.float32) for weight in weights]
        # Images, their losses, and the squared lengths of their gradients of log L.
        self.totals = torch.zeros(3, dtype=torch.float64)

    def add(self, loss: float, gradients: Sequence[Tensor | None]) -> float:
        """Add one image's loss and its gradients (None where unused); return their factor."""
        to_log = 1 / max(abs(loss), LOSS_FLOOR)
        factor = to_log if self.estimator.of_log else 1.0
        lengths = []
        for total, gradient in zip(self.sums, gradients, strict=True):
            if gradient is None:
                continue
            gradient = gradient.float()
            lengths.append(gradient.square().sum())
            if self.estimator.square_first:
                total.addcmul_(gradient, gradient, value=factor**2)
            elif self.estimator.of_outputs:
                total.add_(gradient.abs())
            else:
                total.add_(gradient, alpha=factor)
        length = float(sum(lengths)) * to_log**2
        self.totals += torch.tensor([1, abs(loss), length], dtype=torch.float64)
        return factor

    def reduce(self, add_across_processes: Callable[[Tensor], None]) -> None:
        """Pool the sums of all processes; nothing has been averaged or squared across images."""
        self.sums = [total.contiguous() for total in self.sums]
        for total in (*self.sums, self.totals):
            add_across_processes(total)

    def importance(self) -> list[Tensor]:
        """Return the importance of each weight, in the order that they were given."""
        means = [total / self.totals[0].item() for total in self.sums]
        if self.estimator.square_first or self.estimator.of_outputs:
            return means
        return [mean.square_() for mean in means]

    def curvature(self) -> float:
        """Return the mean loss times the sum of the default importance.

        It is what the penalty weights add up to at a lambda of 1.
        For a squared error this is proportional to the trace of the loss's Hessian. Scaling each
        estimator to it frees lambda from the units of loss and weights and the number of images.
        Without labels there is no loss, so it is 1 until the new images give it.
        """
        if self.estimator.of_outputs:
            return 1.0
        images, loss, length = self.totals.tolist()
        return (loss / images) * (length / images)
