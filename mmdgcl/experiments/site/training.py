"""Short fine-tunes on a site's frames, under the input moments that the weights carry."""

import copy
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from mmengine.config import Config
from mmengine.dataset import BaseDataset, pseudo_collate
from mmengine.device import get_device
from mmengine.hooks import Hook
from torch import Tensor
from torch.utils.data import DataLoader

from mmdgcl.accel.hardware import autocast
from mmdgcl.checkpoint.description import build_described
from mmdgcl.checkpoint.weights import load_state, read_weights
from mmdgcl.compat.patching import in_scope
from mmdgcl.continual.importance_pass import DEFAULT_RANK, take_snapshot
from mmdgcl.continual.layers import running_norms, trained_weights, weight_digest
from mmdgcl.continual.outputs import adapter_for
from mmdgcl.continual.snapshot import NO_IMPORTANCE, Snapshot, carried_by
from mmdgcl.engine.runner import Runner
from mmdgcl.errors import InputError
from mmdgcl.experiments.site.labelled import Frame, PathArgument
from mmdgcl.functional.retention import weight_merger

State = dict[str, Tensor]
# Crops behind the site's own moments, and behind the gradient of a camera's count.
_CROPS = 48
# In a correction of the count alone: how much the old inputs weigh, and the damping.
_OLD_WEIGHT, _DAMPING = 10.0, 1.0


def _with_ignore_regions(frame: Frame) -> dict[str, Any]:
    """So that a detector does not learn whoever stands in an excluded area as background."""
    if "instances" not in frame.info:
        return frame.info
    boxes = ([*xy.min(0).tolist(), *xy.max(0).tolist()] for xy in frame.view.excluded)
    regions = [{"bbox": box, "bbox_label": 0, "ignore_flag": 1} for box in boxes]
    return frame.info | {"instances": [*frame.info["instances"], *regions]}


class _Frames(BaseDataset):
    """Frames in turn, `length` in all."""

    def __init__(self, frames: Sequence[Frame], length: int = 0, **kwargs: Any) -> None:
        infos = [_with_ignore_regions(frame) for frame in frames]
        self.infos = [infos[i % len(infos)] for i in range(max(length, len(infos)))]
        super().__init__(serialize_data=False, **kwargs)

    @property
    def labelled_classes(self) -> tuple[str, ...]:
        return self.metainfo.get("labelled", ())

    def load_data_list(self) -> list[dict]:
        return list(self.infos)


class _AfterStep(Hook):
    def __init__(self, report: Callable[[float], None]) -> None:
        self.report = report

    def after_train_iter(self, runner: Any, *args: Any, **kwargs: Any) -> None:
        self.report((runner.iter + 1) / runner.max_iters)


class Trainer:
    """Fine-tunes copies of one model.

    Args:
        weights: The model's file or name.
        description: The model as it is trained, which may freeze more than the weights' own does.
        cfg: A config such as `own_data/site`, for its loader, schedule, hooks and `protection`.
        frames: All the frames that may be learnt from; their images give the site's moments.
        metainfo: The data set's.

    Attributes:
        old: The weights before training.
        carried: The snapshot that they carry, if they have one.

    Raises:
        InputError: That snapshot belongs to other weights.
    """

    def __init__(
        self,
        weights: PathArgument,
        description: dict[str, Any],
        cfg: Config,
        frames: Sequence[Frame],
        metainfo: Mapping[str, Any] | None = None,
    ) -> None:
        self._weights, self._cfg, self._metainfo = str(weights), cfg, dict(metainfo or {})
        self._model: Any = build_described(description, self._weights).train()
        load_state(self._model, read_weights(weights)["state_dict"], weights)
        self.old = copy.deepcopy(self._model).state_dict()
        self._model.to(get_device())
        self.carried, self._frames = None, frames
        if path := carried_by(weights):
            self.carried = Snapshot.load(path)
            try:
                self._inputs = self.carried.moments_of(trained_weights(self._model))
            except InputError:
                raise InputError(
                    f"The input moments in {path} are not those of {weights}. Remove them, or "
                    "take them again with `mmdgcl snapshot`."
                ) from None
        self._protection: Any = cfg.get("protection") if self.carried else None
        if self._protection:
            # The hook would hold them anyway; frozen, they cost no gradients.
            for name, weight in self._model.named_parameters():
                weight.requires_grad_(name in self._inputs)

    def _dataset(self, frames: Sequence[Frame], length: int = 0) -> _Frames:
        with in_scope("mmdgcl"):
            pipeline = self._cfg.train_dataloader.dataset.pipeline
            return _Frames(frames, length, pipeline=pipeline, metainfo=self._metainfo)

    @cached_property
    def own(self) -> Snapshot:
        """The input moments of the old model on the site's frames."""
        earlier = self.carried.inputs.values() if self.carried else ()
        rank = max((len(moments.vectors) for moments in earlier), default=DEFAULT_RANK)
        loader: Any = DataLoader(self._dataset(self._frames, _CROPS), collate_fn=pseudo_collate)
        return take_snapshot(
            self._model, loader, NO_IMPORTANCE, 4 * _CROPS, 0, rank, progress=False
        )

    def carried_on(self, state: State) -> Snapshot | None:
        """Return the snapshot for the new weights `state`: the old domains' moments and the site's.

        Without the old ones there is none, since it would seem to protect what it does not.
        """
        if self.carried is None:
            return None
        both = self.own.after(self.carried)
        inputs = {name: both.inputs[name] for name in self.carried.inputs if name in state}
        digests = {name: weight_digest(state[name]) for name in inputs}
        return replace(both, inputs=inputs, digests=digests)

    def train(
        self, frames: Sequence[Frame], work_dir: Path, seed: int, report: Callable[[float], None]
    ) -> State:
        """Return the weights after one run on `frames`; `report` gets the share that is done."""
        cfg = copy.deepcopy(self._cfg)
        if self._protection:
            cfg.default_hooks.update(average=None, project=self._protection["project"])
        keys = ("train_cfg", "optim_wrapper", "param_scheduler", "default_hooks", "log_level")
        runner = Runner(
            copy.deepcopy(self._model),
            str(work_dir),
            {**cfg.train_dataloader, "dataset": self._dataset(frames)},
            load_from=self._weights,
            default_scope="mmdgcl",
            randomness={"seed": cfg.randomness.seed + seed},
            experiment_name=f"{work_dir.parent.name}_{work_dir.name}",
            cfg=cfg,
            **{key: cfg[key] for key in keys},
        )
        runner.register_hook(_AfterStep(report))
        state = runner.train().cpu().state_dict()
        return self._merge(state) if self._protection and self._protection["merge"] else state

    @cached_property
    def _merge(self) -> Callable[[State], State]:
        """What `MergeHook` would do, but measured once for all folds."""
        strength = self._protection["merge"]["strength"]
        return weight_merger(self.old, self._inputs, self.own.inputs, strength)

    def count_change(self, factors: Mapping[str, float]) -> State:
        """Return the change of a counter's weights that multiplies each camera's count.

        Of all such changes it is, to first order, the one that the old inputs feel least: a
        Gauss-Newton step on the logarithm of the counts, preconditioned by the input moments.

        Args:
            factors: For each camera of the frames; 1 holds its count.
        """
        model = copy.deepcopy(self._model)
        for norm in running_norms(model):
            norm.eval()
        named = dict(model.named_parameters())
        names = [n for n in self.own.inputs if self.carried is None or n in self._inputs]
        slopes = [self._count_slope(model, [named[n] for n in names], name) for name in factors]
        steps: list[list[Tensor]] = [[] for _ in slopes]
        for index, name in enumerate(names):
            moments = self.own.inputs[name]
            damping = _DAMPING * moments.mean
            if self.carried:
                moments = moments.plus(self._inputs[name].scaled(_OLD_WEIGHT))
            for slope, step in zip(slopes, steps, strict=True):
                rows = slope[index].flatten(1).to(moments.values)
                step.append(moments.times(rows, lambda v, t=damping: 1 / (v + t)).flatten().float())  # type: ignore[misc]
        rows = torch.stack([torch.cat([each.flatten() for each in slope]) for slope in slopes])
        columns = torch.stack([torch.cat(step) for step in steps])
        wanted = torch.tensor([math.log(factor) for factor in factors.values()])
        # Cameras that look alike cannot be moved apart.
        change = torch.linalg.pinv(rows @ columns.T, rtol=1e-2) @ wanted @ columns
        parts = change.split([named[name].numel() for name in names])
        return {name: part.view(named[name].shape) for name, part in zip(names, parts, strict=True)}

    def _count_slope(self, model: Any, weights: list[Tensor], camera: str) -> list[Tensor]:
        """The gradient of the logarithm of the count in crops of one camera's frames."""
        crops = self._dataset([frame for frame in self._frames if frame.camera == camera], _CROPS)
        total = 1e-6
        model.zero_grad()
        for batch in DataLoader(crops, batch_size=4, collate_fn=pseudo_collate):
            with autocast("auto", get_device()):
                outputs = adapter_for(model)(model, model.data_preprocessor(batch)["inputs"], None)
            (count := outputs.predictions[0].square().sum()).backward(inputs=weights)
            total += count.item()
        slopes = (torch.zeros_like(w) if w.grad is None else w.grad for w in weights)
        return [slope.cpu() / total for slope in slopes]
