"""Keeps a detector's classes that the new data does not label."""

from typing import Any

import torch
from mmengine.runner import Runner
from mmengine.structures import InstanceData
from torch import nn

from mmdgcl.continual.calls import call_arguments, is_loss_call, unwrapped
from mmdgcl.engine.hooks.fine_tune import FineTuneHook, new_layers
from mmdgcl.errors import InputError
from mmdgcl.registry import HOOKS


def unlabelled_classes(dataset: Any) -> list[int]:
    """Return the indices of the data set's classes that its labels never mention."""
    classes = list(dataset.metainfo.get("classes") or ())
    named = getattr(dataset, "labelled_classes", ())
    missing = {index for index, name in enumerate(classes) if name not in named}
    for index in range(len(dataset)):
        if not missing:
            break
        missing -= {box["bbox_label"] for box in dataset.get_data_info(index).get("instances", ())}
    return sorted(missing)


@HOOKS.register_module()
class PseudoLabelHook(FineTuneHook):
    """Labels each training image's unlabelled classes with the detector of `load_from`.

    Without it, fine-tuning on images where only people are labelled teaches that cars are
    background. It does nothing, and costs nothing, where every class is labelled.

    Args:
        score_thr: The least score of a detection that becomes a label.
        as_background: Add no labels, because the images really hold none of those classes.

    Raises:
        InputError: `score_thr` is not from 0 to under 1.
    """

    def __init__(self, score_thr: float = 0.3, as_background: bool = False) -> None:
        super().__init__(freeze_norm=False)
        if not 0 <= score_thr < 1:
            raise InputError(f"PseudoLabelHook's score_thr is {score_thr}; give 0 to under 1.")
        self.score_thr, self.as_background = score_thr, as_background

    def before_train(self, runner: Runner) -> None:
        source = runner._load_from
        # A new head knows no classes yet.
        if self.as_background or not source or new_layers(runner):
            return
        dataset = runner.train_dataloader.dataset
        if not (missing := unlabelled_classes(dataset)):
            return
        model = unwrapped(runner)
        teacher = self.old_model(runner).eval()
        wanted = torch.tensor(missing, device=next(model.parameters()).device)

        def add_labels(_: nn.Module, args: tuple, kwargs: dict) -> None:
            if not is_loss_call(args, kwargs):
                return
            inputs, samples = call_arguments(args, kwargs)
            blanks = [type(sample)(metainfo=sample.metainfo) for sample in samples]
            with torch.no_grad():
                results = teacher.predict(inputs, blanks, rescale=False)
            for sample, result in zip(samples, results, strict=True):
                found, truth = result.pred_instances, sample.gt_instances
                found = found[(found.scores > self.score_thr) & torch.isin(found.labels, wanted)]
                # A replayed image brings its own labels of these classes.
                found = found[~torch.isin(found.labels, truth.labels)]
                found = found[(found.bboxes[:, 2:] - found.bboxes[:, :2] >= 1).all(dim=1)]
                sample.gt_instances = InstanceData(
                    bboxes=torch.cat([truth.bboxes, found.bboxes.float()]),
                    labels=torch.cat([truth.labels, found.labels]),
                )

        model.register_forward_pre_hook(add_labels, with_kwargs=True)
        names = [dataset.metainfo["classes"][index] for index in missing]
        runner.logger.warning(
            f"The training data does not label {names}. So that they are not learnt as background, "
            f"{source} labels them."
        )
