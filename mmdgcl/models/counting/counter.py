"""The counter: backbone, neck, memory bank, density head and patch head.

images  (batch, 3, height, width) RGB in 0..255
views   (batch, 1 or 2, 3, height, width) the same crops under different photometry
cells   (batch, 1, rows, columns) people per cell
"""

import math
from collections.abc import Sequence
from itertools import groupby
from typing import Any

import torch
from mmengine.model import BaseModel
from torch import Tensor, nn

from mmdgcl.errors import InputError
from mmdgcl.functional.tiles import map_tiles
from mmdgcl.models.backbones import measure_features
from mmdgcl.registry import MODELS
from mmdgcl.structures import CountDataSample, CountMap

Config = dict[str, Any]


def _build(cfg: Config | None, **inferred: Any) -> Any:
    return None if cfg is None else MODELS.build(cfg, default_args=inferred)


@MODELS.register_module()
class CrowdCounter(BaseModel):
    """A density-map counter, such as MPCount, made of parts that can be swapped or left out.

    Each part learns its input channels and stride from the one before.

    Args:
        backbone: The config of a module that gives a tuple of feature maps.
        density_head: The config of the head that turns a feature into people per cell.
        neck: Decodes the backbone's features; without it the deepest is used.
        memory: MPCount's attention memory bank.
        error_mask: MPCount's content error mask, for training on two views.
        patch_head: MPCount's patch classifier, which gates the density.
        data_preprocessor: The normalisation and the size range.
        feature_dropout: Channel dropout on each view's feature, before the memory or the head.
        train_views: The losses see at most this many views of a crop.
        tile: Images of more than `tile` x `tile` pixels are predicted in tiles of that size.
        halo: The margin that a tile sees beyond what it counts; half the receptive field is exact.

    Raises:
        InputError: If the backbone cannot take images of any size, or the tiles are too small.
    """

    task = "counting"

    def __init__(
        self,
        backbone: Config,
        density_head: Config,
        neck: Config | None = None,
        memory: Config | None = None,
        error_mask: Config | None = None,
        patch_head: Config | None = None,
        feature_dropout: float = 0.0,
        tile: int = 1280,
        halo: int = 192,
        data_preprocessor: Config | None = None,
        train_views: int = 2,
    ) -> None:
        super().__init__(_build(data_preprocessor or {"type": "mmdgcl.CountPreprocessor"}))
        self.train_views = train_views
        self.backbone = _build(backbone)
        channels, strides, multiple = measure_features(self.backbone)
        self.neck = _build(neck, in_channels=channels, in_strides=strides)
        width, stride, self.size_multiple = channels[-1], strides[-1], multiple
        if self.neck is not None:
            width, stride = self.neck.out_channels, self.neck.stride
            self.size_multiple = math.lcm(multiple, self.neck.size_multiple)
        self.error_mask = _build(error_mask)
        self.feature_dropout = nn.Dropout2d(feature_dropout)
        self.memory = _build(memory, channels=width)
        self.density_head = _build(density_head, in_channels=width, in_stride=stride)
        self.patch_head = _build(patch_head, in_channels=channels[-1], in_stride=strides[-1])
        # Tiles must start on the coarsest grid.
        self.tile, self.halo = (size - size % self.size_multiple for size in (tile, halo))
        if self.tile <= 2 * self.halo:
            raise InputError(f"model.tile ({tile}) must be more than twice model.halo ({halo}).")

    def forward(
        self, inputs: Any, data_samples: list[CountDataSample] | None = None, mode: str = "tensor"
    ) -> Any:
        """Run the model in one of MMEngine's three modes.

        Args:
            inputs: A tensor or a list of its items: views for `loss`, else images.
            data_samples: The ground truth for `loss`, or the samples that `predict` fills.
            mode: `tensor`, `predict` or `loss`.

        Returns:
            The result of `maps`, `predict` or `loss`.
        """
        if mode == "predict":
            return self.predict(inputs, data_samples or [CountDataSample() for _ in inputs])
        batch = inputs if isinstance(inputs, Tensor) else torch.stack(inputs)
        if mode == "tensor":
            return self.maps(batch)
        if mode == "loss" and data_samples is not None:
            target = torch.stack([sample.gt_density for sample in data_samples])
            return self.loss(batch, target, [sample.get("gt_points") for sample in data_samples])
        raise ValueError(f"mode={mode!r}: use 'tensor', 'predict', or 'loss' with data samples.")

    def extract(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Return the neck's feature and the backbone's deepest."""
        features = self.backbone(self.data_preprocessor.normalise(images))
        return features[-1] if self.neck is None else self.neck(features), features[-1]

    def maps(self, images: Tensor) -> tuple[Tensor, ...]:
        """Return cells that sum to the count and, with a patch head, the patch probabilities."""
        head, (feature, deepest) = self.density_head, self.extract(images)
        cells, _ = head(feature, self.memory)
        if self.patch_head is None:
            return (head.summable(cells),)
        logits = self.patch_head(deepest)
        cells = self.patch_head.apply_gate(cells, self.patch_head.is_open(logits), head.stride)
        return head.summable(cells), logits.sigmoid()

    def export_graph(self, image: Tensor) -> tuple[Tensor, Tensor]:
        """Compute all that an ONNX export holds. A subclass with its own `predict` overrides it.

        Args:
            image: (3, height, width) RGB bytes. The sizes are symbolic, so no branch may
                depend on them.

        Returns:
            The count as a scalar, and (rows, columns) people per cell.
        """
        cells = self.maps(self.data_preprocessor.fit(image, self.size_multiple)[0])[0][0, 0]
        return cells.sum(1).sum(), cells

    def predict(
        self, images: Sequence[Tensor], samples: list[CountDataSample]
    ) -> list[CountDataSample]:
        """Return the samples, each with the `pred_map` and `pred_count` of its image.

        Only images of one size share a pass, so that no count depends on another's padding.
        """
        pairs = zip(images, samples, strict=True)
        for (_, height, width), group in groupby(pairs, lambda pair: pair[0].shape):
            fitted = [(*self.data_preprocessor.fit(x, self.size_multiple), s) for x, s in group]
            at_once = max(2 * self.tile**2 // fitted[0][0][0, 0].numel(), 1)
            for start in range(0, len(fitted), at_once):
                parts, paddings, chosen = zip(*fitted[start : start + at_once], strict=True)
                batch = torch.cat(parts).to(self.data_preprocessor.device)
                cells, *patches = map_tiles(self.maps, batch, self.tile, self.halo)
                cells, stride = cells.detach().cpu(), batch.shape[-1] // cells.shape[-1]
                for index, sample in enumerate(chosen):
                    sample.pred_map = CountMap(
                        cells[index, 0], stride, paddings[0], (height, width)
                    )
                    sample.pred_count = sample.pred_map.count
                    if patches:
                        sample.pred_patches = patches[0][index, 0]
        return samples

    def loss(
        self, views: Tensor, target: Tensor, points: Sequence[Tensor] | None = None
    ) -> dict[str, Tensor]:
        """Return the training losses, and values to log.

        Args:
            views: One or two views of each crop.
            target: (batch, 1, height, width) the ground-truth density map.
            points: Each crop's heads as (x, y), for the losses that use them.

        Raises:
            InputError: If a part needs a second view, or the crops' size does not suit the model.
        """
        views = views[:, None] if views.ndim == 4 else views[:, : self.train_views]
        consistency = None if self.memory is None else self.memory.loss_consistency
        self._check(views, needs_pair=self.error_mask is not None or consistency is not None)
        # Each view has its own batch statistics.
        features, deepest = zip(*map(self.extract, views.unbind(1)), strict=True)
        logged = {}
        if self.error_mask is not None:
            keep = self.error_mask(*features)
            features = tuple(feature * keep for feature in features)
            logged["masked_share"] = 1 - keep.count_nonzero() / keep.numel()
        head = self.density_head
        outputs = [head(self.feature_dropout(feature), self.memory) for feature in features]
        cells = [view for view, _ in outputs]
        if consistency is not None:
            logged["loss_consistency"] = consistency(*(attention for _, attention in outputs))
        if self.patch_head is not None:
            logits = [self.patch_head(level) for level in deepest]
            logged["loss_patch"], gates = self.patch_head.loss(logits, target)
            cells = [
                self.patch_head.apply_gate(view, gate, head.stride)
                for view, gate in zip(cells, gates, strict=True)
            ]
        return head.loss(cells, target, points) | logged

    def _check(self, views: Tensor, needs_pair: bool) -> None:
        if needs_pair and views.shape[1] != 2:
            raise InputError(
                "The error mask and the consistency loss compare two views. Add SecondView to the "
                "training pipeline, or set model.error_mask and model.memory.loss_consistency "
                "to None."
            )
        if any(side % self.size_multiple for side in views.shape[-2:]):
            raise InputError(
                f"Crops are {views.shape[-1]}x{views.shape[-2]}, but this model needs sides that "
                f"are multiples of {self.size_multiple}; change the crop size."
            )
