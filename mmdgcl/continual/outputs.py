"""What a model puts out, for the methods that use no labels: one adapter for each kind of model.

An adapter splits the model after its trunk, so that distillation reuses the trunk's result from the
loss's forward pass. `regions` are the places at which outputs are read; a second model that is
given the first one's regions puts out tensors of the same shapes and meaning.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn


class Outputs(NamedTuple):
    """A model's predictions and features on a batch, and the regions that they were read at."""

    predictions: list[Tensor]
    features: list[Tensor]
    regions: Tensor | None = None


def _tensors(value: Any) -> list[Tensor]:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return [tensor for item in value for tensor in _tensors(item)]
    return [value] if isinstance(value, Tensor) and value.is_floating_point() else []


def _joined(tensors: Sequence[Tensor]) -> Tensor:
    return torch.cat([tensor.flatten() for tensor in tensors])


class AnyModel:
    """Whatever `mode="tensor"` returns."""

    def trunk(self, model: Any) -> nn.Module | None:
        """Return the first part of the model, if it can be split."""
        return None

    def trunk_input(self, model: Any, inputs: Any) -> Any:
        """Return what the trunk is called with."""
        return inputs

    def after_trunk(
        self, model: Any, found: Any, samples: Any, regions: Tensor | None = None
    ) -> Outputs:
        """Return the outputs, from what the trunk has `found`."""
        return Outputs(_tensors(model.forward(found, samples, mode="tensor")), [])

    def __call__(self, model: Any, inputs: Any, samples: Any) -> Outputs:
        trunk, inputs = self.trunk(model), self.trunk_input(model, inputs)
        return self.after_trunk(model, inputs if trunk is None else trunk(inputs), samples)


class Counter(AnyModel):
    """The root of the ungated density, whose squares sum to the count, and the patch scores."""

    def trunk(self, model: Any) -> nn.Module:
        return model.backbone

    def trunk_input(self, model: Any, inputs: Any) -> Tensor:
        views = inputs if isinstance(inputs, Tensor) else torch.stack(inputs)
        return model.data_preprocessor.normalise(views[:, 0] if views.ndim == 5 else views)

    def after_trunk(
        self, model: Any, found: Any, samples: Any, regions: Tensor | None = None
    ) -> Outputs:
        feature = found[-1] if model.neck is None else model.neck(found)
        cells, _ = model.density_head(feature, model.memory)
        predictions = [(cells + 1e-6).sqrt()]
        if model.patch_head is not None:
            predictions.append(model.patch_head(found[-1]).sigmoid())
        return Outputs(predictions, [feature])


def _scores_and_boxes(head: Any, dense: Sequence[Sequence[Tensor]]) -> Iterator[list[Tensor]]:
    """For each level of a dense head: (batch, classes, ...) scores, and (batch, 4, ...) offsets."""
    for maps in zip(*dense, strict=True):
        scores, *rest = (each.float() for each in maps)
        if not rest:
            # YOLOv3 gives one map, with each anchor's box, objectness and classes in turn.
            anchors = scores.unflatten(1, (-1, head.num_attrib)).transpose(1, 2)
            scores, rest = anchors[:, 5:], [anchors[:, :4], anchors[:, 4:5]]
        scores = scores.sigmoid()
        # Objectness and centre-ness multiply the score, as they do in prediction.
        for factor in rest[1:]:
            if factor.shape[1] == 1:
                scores = scores * factor.sigmoid()
        yield [scores, rest[0]]


class Detector(AnyModel):
    """Scores, and box offsets weighted by them, of the dense head and of the first RoI stage."""

    PROPOSALS = 64

    def trunk(self, model: Any) -> nn.Module:
        return model.backbone

    def after_trunk(
        self, model: Any, found: Any, samples: Any, regions: Tensor | None = None
    ) -> Outputs:
        levels = model.neck(found) if model.with_neck else found
        two_stage = hasattr(model, "roi_head")
        head = model.rpn_head if two_stage else model.bbox_head
        dense = head(levels)
        scores, offsets = zip(*_scores_and_boxes(head, dense), strict=True)
        boxes = [b * s.detach().amax(1, True) for b, s in zip(offsets, scores, strict=True)]
        predictions = [_joined(scores), _joined(boxes)]
        if two_stage:
            regions = self._proposals(model, dense, samples) if regions is None else regions
            stage = (0,) if hasattr(model.roi_head, "num_stages") else ()
            heads = model.roi_head._bbox_forward(*stage, levels, regions)
            objects = heads["cls_score"].float().softmax(1)[:, :-1]
            predictions += [objects, heads["bbox_pred"] * objects.detach().sum(1, True)]
        return Outputs(predictions, [_joined(levels)], regions)

    @torch.no_grad()
    def _proposals(self, model: Any, dense: Any, samples: Any) -> Tensor:
        """(proposals, 5): the image's index and a box."""
        metas = [sample.metainfo for sample in samples]
        found = model.rpn_head.predict_by_feat(*dense, batch_img_metas=metas, rescale=False)
        best = [image.bboxes[: self.PROPOSALS] for image in found]
        return torch.cat([nn.functional.pad(b, (1, 0), value=i) for i, b in enumerate(best)])


class Transformer(AnyModel):
    """Scores, and boxes weighted by them, of the last decoder layer of DETR and its successors."""

    def trunk(self, model: Any) -> nn.Module:
        return model.backbone

    def after_trunk(
        self, model: Any, found: Any, samples: Any, regions: Tensor | None = None
    ) -> Outputs:
        levels = model.neck(found) if model.with_neck else found
        encoding, decoding = model.pre_transformer(levels, samples)
        encoded = model.forward_encoder(**encoding)
        # In training mode DINO would add noisy copies of the labels as queries.
        training, model.training = model.training, False
        try:
            queries, _ = model.pre_decoder(**encoded)
        finally:
            model.training = training
        if getattr(model, "as_two_stage", False):
            # Each model would choose its own best proposals, and in its own order.
            regions = queries["reference_points"] if regions is None else regions
            queries["reference_points"] = regions
        logits, boxes = model.bbox_head(**model.forward_decoder(**decoding | queries))[:2]
        last = logits[-1].float()
        softmax = not model.bbox_head.loss_cls.use_sigmoid
        scores = last.softmax(-1)[..., :-1] if softmax else last.sigmoid()
        predictions = [scores, boxes[-1] * scores.detach().amax(-1, True)]
        return Outputs(predictions, [encoded["memory"]], regions)


def adapter_for(model: nn.Module) -> AnyModel:
    """Return the adapter for a model, told by the parts that it has."""
    if hasattr(model, "pre_transformer"):
        return Transformer()
    if hasattr(model, "density_head"):
        return Counter()
    dense = getattr(model, "rpn_head", None) or getattr(model, "bbox_head", None)
    # Only heads that slide over feature maps have priors.
    return Detector() if hasattr(dense, "prior_generator") else AnyModel()
