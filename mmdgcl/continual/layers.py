"""The layers of a model that the methods treat apart: dense layers and running normalisation."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _NormBase

from mmdgcl.errors import InputError
from mmdgcl.functional.moments import Moments, MomentSums

# Neighbouring positions are nearly the same, so a sample of each call's rows will do.
ROWS_PER_CALL = 256


def running_norms(model: nn.Module) -> list[nn.Module]:
    """Return the layers whose statistics move in training mode, out of any penalty's reach."""
    return [m for m in model.modules() if isinstance(m, _NormBase) and m.track_running_stats]


def some(names: Sequence[str]) -> str:
    """Return the first three names for a message, and how many more there are."""
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")


def trained_weights(model: nn.Module, exclude: Sequence[str] = ()) -> dict[str, nn.Parameter]:
    """Return the trainable parameters by name, but those with a prefix in `exclude`.

    Raises:
        InputError: A prefix matches no parameter.
    """
    named = dict(model.named_parameters())
    if idle := [p for p in exclude if not any(name.startswith(p) for name in named)]:
        raise InputError(f"no weight's name starts with {some(idle)}; correct `exclude`.")
    return {n: w for n, w in named.items() if w.requires_grad and not n.startswith(tuple(exclude))}


def weight_digest(weight: Tensor) -> str:
    """Return a digest that is the same on every device, and after an export in float16."""
    values = weight.detach().to("cpu", torch.float16).contiguous()
    return hashlib.sha256(values.numpy().tobytes()).hexdigest()[:16]


def _dense_weight(layer: nn.Module) -> Tensor | None:
    if isinstance(layer, nn.MultiheadAttention):
        return layer.in_proj_weight
    dense = isinstance(layer, nn.Linear) or (isinstance(layer, nn.Conv2d) and layer.groups == 1)
    return layer.weight if dense else None  # type: ignore[return-value]


def _patches(layer: nn.Conv2d, maps: Tensor) -> Tensor:
    """A view (batch, rows, columns, channels, kernel height, kernel width)."""
    maps = F.pad(maps.reshape(-1, *maps.shape[-3:]), layer._reversed_padding_repeated_twice)
    for dim, size, step, gap in zip(
        (2, 3), layer.kernel_size, layer.stride, layer.dilation, strict=True
    ):
        maps = maps.unfold(dim, (size - 1) * gap + 1, step)[..., ::gap]
    return maps.permute(0, 2, 3, 1, 4, 5)


class MomentRecorder:
    """Sums the moments of each dense layer's inputs and, from its gradients, of its outputs.

    Dense layers are linear layers, convolutions without groups, and the input projection of
    attention, whose queries, keys and values are pooled. A weight that is used without calling
    its layer gets no moments.

    Most of an image is background, where a change does little. So within a call, each position
    counts by the norm of the gradient at its output; alike if there is none, and in attention.

    Args:
        model: The unwrapped model.
        weights: The parameters to record, by name.
        rank: The number of directions to keep for each; 0 records nothing.
    """

    def __init__(self, model: nn.Module, weights: Mapping[str, Tensor], rank: int) -> None:
        names = {weight: name for name, weight in weights.items()} if rank else {}
        self._layers = {m: names[w] for m in model.modules() if (w := _dense_weight(m)) in names}
        dense = {name: weights[name] for name in self._layers.values()}
        self._inputs = {n: MomentSums(w[0].numel(), rank, w.device) for n, w in dense.items()}
        self._outputs = {n: MomentSums(len(w), rank, w.device) for n, w in dense.items()}
        # Its own stream, so that the importances are the same with and without moments.
        self._random = torch.Generator()
        self._calls: list[tuple[str, nn.Module, Tensor, list[Tensor]]] = []

    def _add(
        self, sums: MomentSums, rows: Tensor, positions: int, pulls: Sequence[Tensor] = ()
    ) -> None:
        """Add a sample of `rows`, whose first `positions` dimensions number them."""
        if not (count := rows.shape[:positions].numel()):
            return
        rows, odds = rows.detach(), pulls[0].cpu() if pulls and pulls[0].any() else None
        if odds is None:
            chosen = torch.randperm(count, generator=self._random)[:ROWS_PER_CALL]
        elif count <= ROWS_PER_CALL:
            scales = (odds / odds.mean()).sqrt().to(rows.device)
            return sums.add(rows.reshape(count, -1) * scales[:, None])
        else:
            chosen = torch.multinomial(odds, ROWS_PER_CALL, True, generator=self._random)
        index = torch.unravel_index(chosen.to(rows.device), rows.shape[:positions])
        sums.add(rows[index].flatten(1), count)

    def _note(self, name: str, layer: nn.Module, args: tuple, kwargs: dict, output: Any) -> None:
        if isinstance(layer, nn.MultiheadAttention):
            given = dict(zip(("query", "key", "value"), args, strict=False), **kwargs)
            self._calls += [(name, layer, given[role], []) for role in ("query", "key", "value")]
            return
        pulls: list[Tensor] = []
        self._calls.append((name, layer, [*args, *kwargs.values()][0], pulls))
        if output.requires_grad:
            channels = -3 if isinstance(layer, nn.Conv2d) else -1
            output.register_hook(lambda pull: pulls.append(pull.norm(dim=channels).flatten()))

    @contextmanager
    def recording(self) -> Iterator[None]:
        """Note the inputs of one forward pass. `add_inputs` takes them, after any backward pass."""
        with ExitStack() as hooks:
            for layer, name in self._layers.items():
                note = partial(self._note, name)
                hooks.enter_context(layer.register_forward_hook(note, with_kwargs=True))
            yield

    def add_inputs(self, seed: int) -> None:
        """Add the inputs that were noted, sampling their positions by `seed`."""
        self._random.manual_seed(seed)
        calls, self._calls = self._calls, []
        for name, layer, x, pulls in calls:
            if isinstance(layer, nn.Conv2d):
                self._add(self._inputs[name], _patches(layer, x.detach()), 3, pulls)
            else:
                self._add(self._inputs[name], x.reshape(-1, x.shape[-1]), 1, pulls)

    def add_gradients(self, gradients: Mapping[str, Tensor | None], factor: float) -> None:
        """Add one image's gradients, times `factor`.

        If the Fisher matrix is a Kronecker product, the moments of a gradient's columns are its
        output factor up to a constant.
        """
        for name, sums in self._outputs.items():
            if (gradient := gradients[name]) is not None:
                self._add(sums, gradient.flatten(1).T * factor, 1)

    def sums(self) -> list[Tensor]:
        """Return the tensors that processes must add up in place."""
        every = (*self._inputs.values(), *self._outputs.values())
        return [tensor for sums in every for tensor in (sums.products, sums.totals)]

    def result(self) -> tuple[dict[str, Moments], dict[str, Moments]]:
        """Return the moments of the inputs, and those of the outputs scaled to a trace of 1."""
        inputs = {name: m for name, sums in self._inputs.items() if (m := sums.moments())}
        outputs = {name: m for name in inputs if (m := self._outputs[name].moments())}
        return inputs, {name: m.scaled(1 / m.trace) for name, m in outputs.items()}
