"""The second moments of a layer's inputs in low rank, and the methods that use them.

    rows     (n, width) inputs of a layer; for a convolution, its unfolded patches
    G        (width, width) the mean of row^T row
    change   (outputs, width) a change of the layer's weight

A change moves the layer's outputs on the old data by trace(change G change^T) in the mean square,
so it is harmless along the directions where G is small.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

# Wider inputs are sketched, since the whole matrix would cost too much to keep and to decompose.
MAX_EXACT_WIDTH = 2560
_OVERSAMPLING = 4


@dataclass(frozen=True, eq=False)
class Moments:
    """A positive semi-definite matrix: its top eigenvectors, and one eigenvalue for all the rest.

    Attributes:
        vectors: (rank, width) orthonormal eigenvectors.
        values: (rank + 1,) their eigenvalues, falling, and last that of every other direction.
    """

    vectors: Tensor
    values: Tensor

    @classmethod
    def truncated(cls, vectors: Tensor, values: Tensor, trace: float, rank: int) -> "Moments":
        """Keep the first `rank` eigenpairs, and spread the rest of `trace` evenly."""
        vectors, values = vectors[:rank], values[:rank].clamp(min=0)
        others = vectors.shape[1] - len(vectors)
        rest = ((trace - values.sum()) / others).clamp(min=0) if others else values[-1]
        return cls(vectors, torch.cat([values.clamp(min=rest), rest[None]]))

    @property
    def trace(self) -> float:
        """The sum of all eigenvalues."""
        rank, width = self.vectors.shape
        return float(self.values[:-1].sum() + self.values[-1] * (width - rank))

    @property
    def mean(self) -> float:
        """The mean eigenvalue."""
        return self.trace / self.vectors.shape[1]

    def to(self, like: Tensor) -> "Moments":
        """Return a copy with the device and type of `like`."""
        return Moments(self.vectors.to(like), self.values.to(like))

    def scaled(self, factor: float) -> "Moments":
        """Return the matrix times `factor`."""
        return Moments(self.vectors, self.values * factor)

    def times(self, rows: Tensor, function: Callable[[Tensor], Tensor] = torch.positive) -> Tensor:
        """Return `rows @ function(G)`, where `function` acts on the eigenvalues."""
        values = function(self.values)
        along = rows @ self.vectors.T * (values[:-1] - values[-1])
        return torch.addmm(rows * values[-1], along, self.vectors)

    def plus(self, other: "Moments", rank: int | None = None) -> "Moments":
        """Return the sum in float64, exactly or cut to `rank` directions."""
        parts = [each.to(torch.empty(0, dtype=torch.float64)) for each in (self, other)]
        roots = [p.vectors * (p.values[:-1] - p.values[-1]).sqrt()[:, None] for p in parts]
        _, lengths, vectors = torch.linalg.svd(torch.cat(roots), full_matrices=False)
        rest = parts[0].values[-1] + parts[1].values[-1]
        trace = float(lengths.square().sum() + rest * vectors.shape[1])
        return Moments.truncated(vectors, lengths.square() + rest, trace, rank or len(vectors))

    def coordinates(self, rows: Tensor) -> Tensor:
        """Return (n, rank + width): `rows` along each eigenvector, then what is left of them."""
        along = rows @ self.vectors.T
        return torch.cat([along, rows - along @ self.vectors], 1)

    def spectrum(self) -> Tensor:
        """Return the eigenvalue of each column of `coordinates`."""
        return torch.cat([self.values[:-1], self.values[-1].expand(self.vectors.shape[1])])


class MomentSums:
    """Running sums for one layer. They are linear in the rows, so processes can add theirs up.

    Args:
        width: The length of a row.
        rank: The number of directions to keep in the end.
        device: Where the rows will be.
    """

    def __init__(self, width: int, rank: int, device: torch.device | str = "cpu") -> None:
        self.rank, self._sketch = rank, None
        if width > max(MAX_EXACT_WIDTH, _OVERSAMPLING * rank):
            same_everywhere = torch.Generator().manual_seed(0)
            sketch = torch.randn(width, _OVERSAMPLING * rank, generator=same_everywhere)
            self._sketch = sketch.to(device)
        columns = width if self._sketch is None else self._sketch.shape[1]
        self.products = torch.zeros(width, columns, device=device)
        # The number of rows, and their squared lengths.
        self.totals = torch.zeros(2, device=device)

    def add(self, rows: Tensor, stand_for: int | None = None) -> None:
        """Add `rows`, which may be a random sample of `stand_for` rows."""
        rows, count = rows.float(), stand_for or len(rows)
        weight = count / len(rows)
        self.products.addmm_(
            rows.T, rows if self._sketch is None else rows @ self._sketch, alpha=weight
        )
        self.totals[0] += count
        self.totals[1] += weight * rows.square().sum()

    def moments(self) -> Moments | None:
        """Return the mean over all rows on the CPU, or None if there were none but zeros."""
        count, squares = self.totals.tolist()
        if not squares > 0:
            return None
        # In float32, LAPACK fails on the many zero eigenvalues of a layer that saw few rows.
        device = self.products.device if self.products.is_cuda else "cpu"
        products = self.products.to(device).double() / count
        if self._sketch is None:
            values, vectors = torch.linalg.eigh(products)
            values, vectors = values.flip(0), vectors.T.flip(0)
        else:
            # The Nystrom approximation (Tropp et al., NeurIPS 2017).
            core, basis = torch.linalg.eigh(self._sketch.T.to(device).double() @ products)
            kept = core > 1e-7 * core[-1]
            root = products @ (basis[:, kept] / core[kept].sqrt())
            _, lengths, vectors = torch.linalg.svd(root.T, full_matrices=False)
            values = lengths.square()
        found = Moments.truncated(vectors, values, squares / count, self.rank)
        return found.to(torch.empty(0))


def projected(change: Tensor, old: Moments, damping: float) -> Tensor:
    """Return `change @ damping (G + damping I)^-1`: the part that the old inputs hardly feel."""
    return old.times(change, lambda values: damping / (values + damping))


def merger(new: Moments, old: Moments) -> Callable[[Tensor], Tensor]:
    """Return the function `change @ G_new (G_new + G_old)^-1`, for a change on the CPU.

    Of all changes, that one is nearest to `change` on the new inputs and to none on the old, in
    the sum of squares (RegMean; Jin et al., ICLR 2023).
    """
    both = new.plus(old)
    new, tiny = new.to(both.values), 1e-9 * both.mean

    def merge(change: Tensor) -> Tensor:
        kept = both.times(new.times(change.double()), lambda values: 1 / (values + tiny))
        return kept.to(change.dtype)

    return merge


def kronecker_penalty(change: Tensor, inputs: Moments, outputs: Moments, weights: Tensor) -> Tensor:
    """Return half the weighted squares of `change` in the eigenbases of the two factors.

    With `weights` the outer product of the inputs' and the outputs' `spectrum`, that is
    trace(S change G change^T) / 2 (Ritter et al., NeurIPS 2018).
    """
    return (outputs.coordinates(inputs.coordinates(change).T).square() * weights).sum() / 2
