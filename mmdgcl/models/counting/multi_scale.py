"""A counter that finds the scale which each region of an image needs.

canvas  (1, 3, height, width) RGB bytes of the finest level
cells   (1, 1, rows, columns) people per cell of 4x4 pixels of one level
sizes   (1, 1, rows / 4, columns / 4) log2 of the heads' height in that level's pixels
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from timm.layers import LayerNorm2d
from torch import Tensor, nn

from mmdgcl.errors import InputError
from mmdgcl.functional.resize import centred_padding, resize
from mmdgcl.functional.scale_fusion import (
    covering_boxes,
    enlarged,
    lifted,
    share_of_heads,
    sharpened,
)
from mmdgcl.functional.tiles import map_tiles
from mmdgcl.models.counting.counter import CrowdCounter
from mmdgcl.registry import MODELS
from mmdgcl.structures import CountDataSample, CountMap
from mmdgcl.structures.count_map import Level

_CELL, _GRID = 4, 16


def _reduced(image: Tensor, factor: int) -> Tensor:
    image = resize(image, (image.shape[-2] // factor, image.shape[-1] // factor))
    # An exported graph resizes floats, where prediction resizes bytes.
    return image.round() if image.is_floating_point() else image


@MODELS.register_module()
class MultiScaleCounter(CrowdCounter):
    """Counts on an image pyramid, and takes each region from the level that suits its heads.

    A small head predicts how large the heads are. The whole image is counted at half the size of
    the finest level. Regions of far heads are counted again at the finest, and near heads are taken
    from smaller copies. The levels' weights sum to one everywhere, so nobody is counted twice.
    Without a size range, it counts once at the image's own size. Training sees single crops, and
    the size head learns where they have `gt_head_sizes`.

    Args:
        zoom: The finest level's short side lies in the preprocessor's size range times this.
        far: Heads under this many pixels at half that size are counted at the finest level.
        far_share: The finest level's weight there; the rest averages in the half-size count.
        near: A smaller copy counts the heads that have more than this many pixels in it.
        reductions: By how much each smaller copy is reduced; powers of two, in rising order.
        floors: For far and for near heads, about how many people it takes to change a region's
            level.
        gains: Factors on the finest level and on the others, against their steady bias.
        size_channels: The width of the size head.
        kwargs: `CrowdCounter`'s.

    Raises:
        InputError: The parts do not have the compact counter's strides.
    """

    def __init__(
        self,
        zoom: float = 1.5,
        far: float = 13.5,
        far_share: float = 0.9,
        near: float = 22.0,
        reductions: Sequence[int] = (4, 8, 16),
        floors: Sequence[float] = (0.25, 0.06),
        gains: Sequence[float] = (1.0, 1.0),
        size_channels: int = 48,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        layout = self.density_head.stride, self.backbone.strides[-1], self.size_multiple
        if layout != (_CELL, _GRID, 2 * _GRID) or self.patch_head or self.memory:
            raise InputError(
                "MultiScaleCounter needs the compact counter's strides and no memory or patch "
                "head; use CrowdCounter for other models."
            )
        self.zoom, self.far, self.near, self.gains = zoom, far, near, gains
        self.far_share, self.reductions, self.floors = far_share, reductions, floors
        channels = self.backbone.channels[-1]
        self.size_head = nn.Sequential(
            LayerNorm2d(channels),
            nn.Conv2d(channels, size_channels, 1),
            nn.ReLU(),
            nn.Conv2d(size_channels, size_channels, 3, padding=1),
            nn.ReLU(),
            nn.Conv2d(size_channels, 1, 1),
        )

    def cells_and_sizes(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Return one level's density map and the sizes of its heads."""
        feature, deepest = self.extract(images)
        sizes = self.size_head(deepest).float() + math.log2(_GRID)
        return self.density_head(feature, None)[0], sizes

    def forward(
        self, inputs: Any, data_samples: list[CountDataSample] | None = None, mode: str = "tensor"
    ) -> Any:
        """As `CrowdCounter`'s, with `loss_size` for samples that have head sizes."""
        if mode != "loss" or not data_samples or "gt_head_sizes" not in data_samples[0]:
            result = super().forward(inputs, data_samples, mode)
            if mode == "loss":
                first = next(iter(result))
                result[first] = result[first] + self._unused()
            return result
        cells, sizes = self.cells_and_sizes(torch.stack(list(inputs)))
        errors = []
        for predicted, sample in zip(sizes[:, 0], data_samples, strict=True):
            columns, rows = (sample.gt_points / _GRID).long().T
            at = rows.clamp(max=len(predicted) - 1), columns.clamp(max=predicted.shape[1] - 1)
            # A crop of few heads weighs about as much as a crowd.
            errors.append(
                (predicted[at] - sample.gt_head_sizes.log2()).abs().sum() / (len(rows) + 2)
            )
        target = torch.stack([sample.gt_density for sample in data_samples])
        return self.density_head.loss([cells], target) | {"loss_size": torch.stack(errors).mean()}

    def _unused(self) -> Tensor:
        """A zero that depends on the size head, since DDP wants every parameter in the loss."""
        zeros = [0 * each.sum() for each in self.size_head.parameters() if each.requires_grad]
        return sum(zeros, torch.zeros(()))

    def _level(self, image: Tensor, tiled: bool) -> Sequence[Tensor]:
        height, width = image.shape[-2:]
        left, right, top, bottom = centred_padding((height, width), self.size_multiple)
        images = F.pad(image, (0, left + right, 0, top + bottom)).to(self.data_preprocessor.device)
        if not tiled:
            return self.cells_and_sizes(images)
        return [x.cpu() for x in map_tiles(self.cells_and_sizes, images, self.tile, self.halo)]

    def _finest(self, canvas: Tensor, weight: Tensor) -> Tensor:
        """The canvas's cells around the grid positions that have a weight, and zero elsewhere."""
        cells = torch.zeros(1, 1, canvas.shape[-2] // _CELL, canvas.shape[-1] // _CELL)
        pixels = 2 * _GRID
        for box in covering_boxes(weight[0, 0].numpy() > 0):
            (rows, columns), (cell_rows, cell_columns) = (
                [slice(span.start * step, span.stop * step) for span in box]
                for step in (pixels, pixels // _CELL)
            )
            cells[..., cell_rows, cell_columns] = self._level(canvas[..., rows, columns], True)[0]
        return cells

    def _fused(self, canvas: Tensor, whole: bool = False) -> tuple[Tensor, list[Level]]:
        """The canvas's cells, and the levels; `whole` counts the finest level everywhere."""
        halved = _reduced(canvas, 2)
        raw_half, sizes = self._level(halved, not whole)
        half = sharpened(raw_half)
        far = self.far_share * share_of_heads(half, math.log2(self.far) - sizes, self.floors[0])
        finest = sharpened(self._level(canvas, False)[0] if whole else self._finest(canvas, far))
        per_grid = _GRID // _CELL
        # The finest level has no count beyond the grid positions that have a weight.
        counted = F.interpolate((far > 0).float(), scale_factor=2 * per_grid)
        levels = [
            Level(finest, 1, torch.ones_like(finest), finest),
            Level(half, 2, 1 - counted * enlarged(far, 2 * per_grid, finest), raw_half),
        ]
        needed = torch.ones(())
        for reduction in self.reductions:
            if not whole and not needed:
                break
            raw, sizes = self._level(_reduced(halved, reduction // 2), not whole)
            cells = sharpened(raw)
            octaves = sizes - math.log2(self.near)
            near = needed * share_of_heads(cells, octaves, self.floors[1])
            # The next level is counted only if heads here come close to being large enough for it.
            needed = needed * (share_of_heads(cells, octaves - 0.75, self.floors[1]).max() > 0)
            cells = lifted(cells, raw_half, reduction // 2)
            levels.append(
                Level(cells, reduction, enlarged(near, reduction * per_grid, finest), raw)
            )
        fused = finest * self.gains[0]
        for cells, reduction, weight, _ in levels[1:]:
            fused = torch.lerp(
                fused, enlarged(cells * (self.gains[1] / reduction**2), reduction, finest), weight
            )
        return fused[0, 0], levels

    @torch.no_grad()
    def predict(
        self, images: Sequence[Tensor], samples: list[CountDataSample]
    ) -> list[CountDataSample]:
        """Give each sample its `pred_map` and `pred_count`."""
        if self.data_preprocessor.size_range is None:
            return super().predict(images, samples)
        for image, sample in zip(images, samples, strict=True):
            canvas, padding = self.data_preprocessor.fit(
                image.cpu(), 2 * self.size_multiple, self.zoom
            )
            cells, levels = self._fused(canvas)
            size_hw = image.shape[1], image.shape[2]
            sample.pred_map = CountMap(cells, _CELL, padding, size_hw, levels)
            sample.pred_count = sample.pred_map.count
        return samples

    def export_graph(self, image: Tensor) -> tuple[Tensor, Tensor]:
        """Return the count and the cells, with the finest level counted on the whole image."""
        if self.data_preprocessor.size_range is None:
            return super().export_graph(image)
        canvas, _ = self.data_preprocessor.fit(image, 2 * self.size_multiple, self.zoom)
        cells, _ = self._fused(canvas, whole=True)
        return cells.sum(1).sum(), cells
