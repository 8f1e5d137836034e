"""Losses that compare one crop's cells with its head points, without a density target.

cells      (rows, columns) people per cell of `stride` pixels
points_xy  (heads, 2) in pixels
"""

import torch
from torch import Tensor

# Stands in for the kernel where it underflows, which also bounds the potential far from any head.
_TINY = 1e-16


def _squared_distances(points_xy: Tensor, cells: Tensor, stride: int) -> Tensor:
    """(heads, rows x columns), to the cells' centres."""
    ys, xs = ((torch.arange(n).to(cells) + 0.5) * stride for n in cells.shape)
    dx, dy = points_xy[:, :1] - xs, points_xy[:, 1:] - ys
    return (dy.square()[:, :, None] + dx.square()[:, None, :]).flatten(1)


def bayesian_loss(
    cells: Tensor, points_xy: Tensor, stride: int, sigma: float, margin: float | None
) -> Tensor:
    """Return the Bayesian loss: each head's expected count should be one, the background's zero.

    A cell belongs to each head by its posterior under Gaussians. The background acts as one more
    point, `margin` pixels from the cell's nearest head.
    """
    if not len(points_xy):
        return cells.sum().abs()
    distances = _squared_distances(points_xy, cells, stride)
    wanted = cells.new_ones(len(points_xy))
    if margin is not None:
        background = (margin - distances.amin(0, keepdim=True).sqrt()).square()
        distances = torch.cat([distances, background])
        wanted = torch.cat([wanted, wanted.new_zeros(1)])
    posterior = (distances / (-2 * sigma**2)).softmax(0)
    return (posterior @ cells.flatten() - wanted).abs().sum()


def transport_loss(
    cells: Tensor, points_xy: Tensor, stride: int, entropy: float, iterations: int
) -> Tensor:
    """Return the optimal transport cost of moving the normalised cells to the heads, by Sinkhorn.

    Its gradient is that of the entropic problem: the dual potential, through the normalisation.
    """
    if not len(points_xy):
        return 0 * cells.sum()
    shares = cells.flatten() / (cells.sum() + 1e-6)
    with torch.no_grad():
        costs = _squared_distances(points_xy, cells, stride)
        kernel = (-costs / entropy).exp()
        by_head = cells.new_full((len(points_xy),), 1 / len(points_xy))
        for _ in range(iterations):
            by_cell = shares / (by_head @ kernel + _TINY)
            by_head = 1 / len(points_xy) / (kernel @ by_cell + _TINY)
        cost = (by_head * ((kernel * costs) @ by_cell)).sum()
        potential = entropy * (by_cell + _TINY).log()
    dual = potential @ shares
    return cost + (dual - dual.detach())


def variation_loss(cells: Tensor, points_xy: Tensor, stride: int) -> Tensor:
    """Return the L1 distance between the normalised cells and heads, times the number of heads."""
    rows, columns = cells.shape
    x, y = (points_xy / stride).long().T
    index = y.clamp(0, rows - 1) * columns + x.clamp(0, columns - 1)
    heads = cells.new_zeros(rows * columns).index_add_(0, index, cells.new_ones(len(index)))
    return (len(index) * cells.flatten() / (cells.sum() + 1e-6) - heads).abs().sum()
