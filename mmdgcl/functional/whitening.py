"""Covariances of features, and their removal.

samples     (..., channels, positions)
covariance  (..., channels, channels)
"""

import torch
from torch import Tensor


def moments(samples: Tensor) -> tuple[Tensor, Tensor]:
    """Return the mean, as (..., channels, 1), and the covariance."""
    mean = samples.mean(-1, keepdim=True)
    centred = samples - mean
    return mean, centred @ centred.mT / samples.shape[-1]


def inverse_root(covariance: Tensor, iterations: int) -> Tensor:
    """Return the ZCA whitening matrix, by Newton's iteration. Weak directions converge last."""
    trace = covariance.diagonal(dim1=-2, dim2=-1).sum(-1)[..., None, None]
    size = covariance.shape[-1]
    identity = torch.eye(size, device=covariance.device, dtype=covariance.dtype)
    # The coupled form, since the one-matrix form amplifies rounding errors.
    root, inverse = covariance / trace, identity
    for _ in range(iterations):
        step = 1.5 * identity - 0.5 * inverse @ root
        root, inverse = root @ step, step @ inverse
    return inverse * trace.rsqrt()


def most_sensitive(variance: Tensor, share: float) -> Tensor:
    """Return a mask of that share of the entries above the diagonal with the largest variance."""
    size = len(variance)
    rows, columns = torch.triu_indices(size, size, offset=1, device=variance.device)
    top = variance[rows, columns].topk(max(round(share * len(rows)), 1)).indices
    mask = torch.zeros_like(variance, dtype=torch.bool)
    mask[rows[top], columns[top]] = True
    return mask
