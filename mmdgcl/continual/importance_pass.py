"""One pass over the old images that measures importances and moments, and changes nothing.

Each image goes through the model alone, under a seed of its own, so the result does not depend on
the batch size, the loader's workers or the number of processes.
"""

import math
import random
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from mmengine import dist
from mmengine.model import BaseModel
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset
from tqdm import tqdm

from mmdgcl.compat.checkpointing import use_non_reentrant_checkpoints
from mmdgcl.compat.lone_process import as_lone_process
from mmdgcl.continual.layers import MomentRecorder, running_norms, trained_weights, weight_digest
from mmdgcl.continual.outputs import adapter_for
from mmdgcl.continual.snapshot import NO_IMPORTANCE, Snapshot
from mmdgcl.errors import InputError
from mmdgcl.functional.importance import DEFAULT_ESTIMATOR, ImportanceSums, get_estimator

# The scale of an importance without labels is one number, so a few images give it.
SCALE_IMAGES = 24
DEFAULT_RANK = 256


def check_options(
    estimator: str = DEFAULT_ESTIMATOR,
    max_images: int | None = None,
    seed: int = 0,
    rank: int = DEFAULT_RANK,
) -> None:
    """Raise the `InputError` that `take_snapshot` would for these options, but at once."""
    if estimator != NO_IMPORTANCE:
        get_estimator(estimator)
    if max_images is not None and max_images < 1:
        raise InputError(f"max_images is {max_images}; give at least 1, or leave it out for all.")
    least = int(estimator == NO_IMPORTANCE)
    if not (isinstance(rank, int) and rank >= least):
        raise InputError(f"The rank is {rank!r}; give a whole number of at least {least}.")


def _seed_image(seed: int, index: int, purpose: int) -> int:
    value = int(np.random.SeedSequence([seed, index, purpose]).generate_state(1)[0])
    random.seed(value)
    np.random.seed(value)
    torch.manual_seed(value)
    return value


class _SeededImages(Dataset):
    """Gives each image the same augmentation, whichever process or worker loads it."""

    def __init__(self, dataset: Dataset, seed: int) -> None:
        self.dataset, self.seed = dataset, seed

    def __getitem__(self, index: int) -> Any:
        _seed_image(self.seed, index, purpose=0)
        return self.dataset[index]


def _copy_buffers(model: nn.Module) -> dict[str, Tensor]:
    return {name: buffer.clone() for name, buffer in model.named_buffers()}


def _set_buffers(model: nn.Module, values: dict[str, Tensor]) -> None:
    for name, buffer in model.named_buffers():
        buffer.detach().copy_(values[name])


@contextmanager
def _left_as_found(model: nn.Module, device: torch.device) -> Iterator[None]:
    """Restore modes, frozen flags, buffers and random streams."""
    modes = [(module, module.training) for module in model.modules()]
    flags = [(weight, weight.requires_grad) for weight in model.parameters()]
    buffers = _copy_buffers(model)
    python_state, numpy_state = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng([device] if device.type == "cuda" else []):
            yield
    finally:
        for module, training in modes:
            module.training = training
        for weight, flag in flags:
            weight.requires_grad_(flag)
        _set_buffers(model, buffers)
        random.setstate(python_state)
        np.random.set_state(numpy_state)


def _objective(model: BaseModel, batch: Any, of_outputs: bool) -> Tensor:
    # Without the augmentations of whole batches, which depend on the step and the other images.
    data = model.data_preprocessor(batch, False)
    if not of_outputs:
        return model.parse_losses(model._run_forward(data, mode="loss"))[0]
    outputs = adapter_for(model)(model, data["inputs"], data.get("data_samples"))
    return torch.stack([tensor.square().sum() for tensor in outputs.predictions]).sum()


def take_snapshot(
    model: BaseModel,
    loader: DataLoader,
    estimator: str = DEFAULT_ESTIMATOR,
    max_images: int | None = None,
    seed: int = 0,
    rank: int = DEFAULT_RANK,
    progress: bool = True,
) -> Snapshot:
    """Measure the importances and input moments of a model's trainable weights.

    Every process must call this, and each gets the result.

    Args:
        model: An unwrapped MMEngine model. It is left as it was.
        loader: Only its data set, collate function and number of workers are used.
        estimator: A key of `ESTIMATORS`, or `"none"` for moments alone, which reads no labels.
        max_images: Use a random subset of this size.
        seed: For that subset, augmentation and sampling.
        rank: The directions to keep of each layer's moments; 0 keeps no moments.
        progress: Show a progress bar.

    Raises:
        InputError: An option is wrong, there are no images, or the loss is not finite.
    """
    check_options(estimator, max_images, seed, rank)
    chosen = np.random.RandomState(seed).permutation(len(loader.dataset))[:max_images].tolist()  # type: ignore[arg-type]
    if not chosen:
        raise InputError("The old data set has no images; check train_dataloader.dataset.")
    process, world_size = dist.get_dist_info()
    mine = chosen[process::world_size]
    images = DataLoader(
        _SeededImages(loader.dataset, seed),
        sampler=mine,
        collate_fn=loader.collate_fn,
        num_workers=loader.num_workers,
    )
    device = next(model.parameters()).device
    use_non_reentrant_checkpoints(model)
    with _left_as_found(model, device), torch.autocast(device.type, enabled=False):
        # Training mode, since some heads scale their outputs otherwise; but statistics stay put.
        model.train()
        for norm in running_norms(model):
            norm.eval()
        weights = trained_weights(model)
        recorder = MomentRecorder(model, weights, rank)
        measured = {} if estimator == NO_IMPORTANCE else weights
        sums = ImportanceSums(list(measured.values()), estimator if measured else "mas")
        # Buffers differ among processes, and the checkpoint holds those of the first.
        buffers = _copy_buffers(model)
        for buffer in buffers.values():
            dist.broadcast(buffer)
        bar = tqdm(images, desc="Snapshot", unit="image", disable=process != 0 or not progress)
        with as_lone_process(), torch.enable_grad():
            for batch, index in zip(bar, mine, strict=True):
                _set_buffers(model, buffers)
                own_seed = _seed_image(seed, index, purpose=1)
                with recorder.recording():
                    loss = _objective(model, batch, sums.estimator.of_outputs)
                if not math.isfinite(value := loss.item()):
                    raise InputError(
                        f"The loss on image {index} of the old data is {value}; check that "
                        "image's labels, and that the checkpoint's training did not diverge."
                    )
                found = torch.autograd.grad(loss, list(weights.values()), allow_unused=True)
                recorder.add_inputs(own_seed)
                if measured:
                    factor = sums.add(value, found)
                    recorder.add_gradients(dict(zip(measured, found, strict=True)), factor)
        sums.reduce(dist.all_reduce)
        for total in recorder.sums():
            dist.all_reduce(total)
        inputs, outputs = recorder.result()
    snapshot = Snapshot(
        {name: w.detach().to("cpu", torch.float32, copy=True) for name, w in measured.items()},
        {name: tensor.cpu() for name, tensor in zip(measured, sums.importance(), strict=True)},
        sums.curvature(),
        estimator,
        len(chosen),
        inputs,
        outputs,
        {name: weight_digest(weights[name]) for name in inputs},
    )
    if fault := snapshot.fault():
        raise InputError(f"No snapshot was taken: {fault}. Check the weights and the old labels.")
    return snapshot


def scaled_on_new_images(
    model: BaseModel, loader: DataLoader, snapshot: Snapshot | None, seed: int = 0
) -> Snapshot:
    """Give an importance without labels its scale: the loss's curvature on a few new images.

    With no `snapshot` all weights are equally important, which is L2 to the old weights.
    """
    probe = take_snapshot(model, loader, max_images=SCALE_IMAGES, seed=seed, rank=0)
    if snapshot is not None:
        return replace(snapshot, curvature=snapshot.curvature * probe.curvature)
    ones = {name: torch.ones_like(anchor) for name, anchor in probe.anchors.items()}
    return replace(probe, importance=ones, estimator="uniform")
