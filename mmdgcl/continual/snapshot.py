"""What is kept of the old data, in one safetensors file: importances and input moments."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from mmdgcl.checkpoint.reading import check_size
from mmdgcl.checkpoint.ready import weights_path
from mmdgcl.continual.layers import some, weight_digest
from mmdgcl.errors import InputError
from mmdgcl.functional.moments import Moments
from mmdgcl.io.atomic import atomic_path

FORMAT = "mmdgcl-snapshot"
VERSION = 2
# The estimator of a snapshot that holds moments alone.
NO_IMPORTANCE = "none"
_REMEDY = "Take one with `mmdgcl snapshot CONFIG CHECKPOINT`."


def check_decay(decay: float) -> None:
    """Raise `InputError` unless `decay` is above 0 and at most 1."""
    if not (isinstance(decay, int | float) and 0 < decay <= 1):
        raise InputError(f"The decay is {decay!r}; give a number above 0 and at most 1.")


def check_same_estimator(earlier: str, later: str) -> None:
    """Raise `InputError` if importances by these two estimators would be added up."""
    if earlier != later and NO_IMPORTANCE not in (earlier, later):
        raise InputError(
            f"The snapshot is by {earlier}, and the settings ask for {later}; use the same "
            "estimator throughout."
        )


def carried_by(weights: str | os.PathLike[str]) -> Path | None:
    """Return the file of the snapshot that a model carries, if it carries one.

    That is the weights' own file, as `mmdgcl finetune` writes it, or `STEM.moments.safetensors`
    beside it, as for the bundled models.

    Args:
        weights: A file of weights, or the name of a ready model.
    """
    path = weights_path(weights)
    if path.suffix.lower() == ".safetensors":
        with safe_open(path, framework="pt") as file:
            if FORMAT in (file.metadata() or {}):
                return path
    beside = path.with_suffix(".moments.safetensors")
    return beside if beside.is_file() else None


@dataclass(frozen=True)
class Snapshot:
    """Statistics of a model on its old data, on the CPU and keyed by parameter name.

    Attributes:
        anchors: The weights that `importance` was measured at.
        importance: How much each weight matters.
        curvature: The total penalty weight at a lambda of 1; see `ImportanceSums.curvature`.
        estimator: The estimator of `importance`, or `"none"` if there are only moments.
        images: The number of images behind it.
        inputs: The moments of each dense layer's inputs, summed over domains.
        outputs: The moments of the loss's gradient at each dense layer's outputs, of trace 1.
        digests: The digest of each weight that has moments.
        domains: The number of domains in `inputs`, each counted after its decay.
    """

    anchors: dict[str, Tensor]
    importance: dict[str, Tensor]
    curvature: float
    estimator: str
    images: int
    inputs: dict[str, Moments] = field(default_factory=dict)
    outputs: dict[str, Moments] = field(default_factory=dict)
    digests: dict[str, str] = field(default_factory=dict)
    domains: float = 1.0

    def scale(self) -> float:
        """Return what turns importance into penalty weight at a lambda of 1, or 0 if none."""
        total = sum(float(tensor.sum()) for tensor in self.importance.values())
        return self.curvature / total if total > 0 else 0.0

    def after(self, earlier: "Snapshot", decay: float = 1.0) -> "Snapshot":
        """Return this snapshot with `decay` times an earlier one added, as in online EWC.

        The result is no larger than the larger of the two, however many domains it stands for.
        A layer that is frozen now keeps what it had, and one of a new shape starts afresh.

        Raises:
            InputError: The estimators differ, or `decay` is out of range.
        """
        check_decay(decay)
        check_same_estimator(earlier.estimator, self.estimator)
        scale, earlier_scale = self.scale(), decay * earlier.scale()
        anchors = dict(self.anchors)
        stiffness = {name: tensor * scale for name, tensor in self.importance.items()}
        shares = {}
        for name, tensor in earlier.importance.items() if self.importance else ():
            if anchors.setdefault(name, earlier.anchors[name]).shape == tensor.shape:
                stiffness[name] = stiffness.get(name, 0) + tensor * earlier_scale
                shares[name] = float(tensor.sum() * earlier_scale / stiffness[name].sum())
        return Snapshot(
            anchors,
            stiffness,
            sum(float(tensor.sum()) for tensor in stiffness.values()),
            self.estimator,
            self.images + earlier.images,
            _added(self.inputs, {name: m.scaled(decay) for name, m in earlier.inputs.items()}),
            _added(
                {name: m.scaled(1 - shares.get(name, 0)) for name, m in self.outputs.items()},
                {
                    name: m.scaled(shares[name])
                    for name, m in earlier.outputs.items()
                    if name in shares
                },
            ),
            earlier.digests | self.digests,
            self.domains + decay * earlier.domains * bool(earlier.inputs),
        )

    def moments_of(self, weights: Mapping[str, Tensor], unmoved: bool = True) -> dict[str, Moments]:
        """Return the input moments of those of `weights` that have any.

        Args:
            weights: A model's weights, by name.
            unmoved: They must be the very weights that the moments were measured at.

        Raises:
            InputError: None has moments, or the moments belong to other weights.
        """
        found = {name: self.inputs[name] for name in weights if name in self.inputs}
        if not found:
            raise InputError(
                "it holds no input moments of a layer that is trained. Take it again with this "
                "release, this model and a rank above 0."
            )
        if other := [
            name
            for name, moments in found.items()
            if moments.vectors.shape[1] != weights[name][0].numel()
            or (unmoved and self.digests.get(name) != weight_digest(weights[name]))
        ]:
            raise InputError(
                f"it was taken from other weights than training starts from ({some(other)}). Set "
                "`load_from` to the checkpoint of the snapshot, or list new layers in `exclude`."
            )
        return found

    def stored(self) -> tuple[dict[str, Tensor], dict[str, str]]:
        """Return the tensors and the metadata of its file."""
        tensors = {f"anchor/{name}": tensor for name, tensor in self.anchors.items()}
        tensors |= {f"importance/{name}": tensor for name, tensor in self.importance.items()}
        for side, layers in (("inputs", self.inputs), ("outputs", self.outputs)):
            for name, moments in layers.items():
                tensors[f"moments/{side}/vectors/{name}"] = moments.vectors.half()
                tensors[f"moments/{side}/values/{name}"] = moments.values.float()
        keys = ("curvature", "estimator", "images", "domains", "digests")
        header = {"version": VERSION} | {key: getattr(self, key) for key in keys}
        return {k: v.contiguous() for k, v in tensors.items()}, {FORMAT: json.dumps(header)}

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the snapshot.

        Args:
            path: The `.safetensors` file. Any file there is replaced in one step.
        """
        with atomic_path(path) as partial:
            partial.write_bytes(save(*self.stored()))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Snapshot":
        """Read a snapshot of any version, from its own file or from weights that hold one.

        Args:
            path: The `.safetensors` file.

        Returns:
            The snapshot.

        Raises:
            InputError: The file is missing, damaged, or of a later version.
        """
        if not Path(path).is_file():
            raise InputError(f"{path}: there is no such snapshot. {_REMEDY}")
        check_size(Path(path), os.path.getsize(path))
        try:
            with safe_open(path, framework="pt") as file:
                header = json.loads((file.metadata() or {})[FORMAT])
                version = header["version"]
                snapshot = cls._read(file, header) if version in (1, VERSION) else None
        except (SafetensorError, KeyError, TypeError, ValueError) as error:
            raise InputError(f"{path} is not a whole snapshot ({error}). {_REMEDY}") from error
        if snapshot is None:
            raise InputError(
                f"{path} is a snapshot of version {version}, and this mmdgcl reads up to version "
                f"{VERSION}. Upgrade mmdgcl."
            )
        if fault := snapshot.fault():
            raise InputError(f"{path} is damaged: {fault}. {_REMEDY}")
        return snapshot

    @classmethod
    def _read(cls, file: Any, header: dict[str, Any]) -> "Snapshot":
        keys = file.keys()

        def group(prefix: str) -> dict[str, Tensor]:
            names = sorted(key.removeprefix(prefix) for key in keys if key.startswith(prefix))
            return {name: file.get_tensor(prefix + name).float() for name in names}

        def moments(side: str) -> dict[str, Moments]:
            vectors, values = (group(f"moments/{side}/{part}/") for part in ("vectors", "values"))
            return {name: Moments(vectors[name], values[name]) for name in vectors | values}

        return cls(
            group("anchor/"),
            group("importance/"),
            float(header["curvature"]),
            str(header["estimator"]),
            int(header["images"]),
            moments("inputs"),
            moments("outputs"),
            dict(header.get("digests", {})),
            float(header.get("domains", 1)),
        )

    def fault(self) -> str | None:
        """Return why no method can use this snapshot, or None if it is sound."""
        if self.anchors.keys() != self.importance.keys():
            return "its anchors and importances are of different weights"
        for name, anchor in self.anchors.items():
            importance = self.importance[name]
            if importance.shape != anchor.shape:
                return f"{name} and its importance differ in shape"
            if not (anchor.isfinite().all() and (importance.isfinite() & (importance >= 0)).all()):
                return f"{name} or its importance is not finite, or the importance is negative"
        for name, moments in (*self.inputs.items(), *self.outputs.items()):
            vectors, values = moments.vectors, moments.values
            if vectors.ndim != 2 or values.shape != (len(vectors) + 1,):
                return f"the moments of {name} differ in shape"
            if not torch.cat([vectors.flatten(), (values - values[-1]).sqrt()]).isfinite().all():
                return f"the moments of {name} are not finite, or not in order"
            if not (values[-1] >= 0 and values[0] > 0 and 0 < self.domains < float("inf")):
                return f"the moments of {name} are not positive"
        if self.estimator == NO_IMPORTANCE:
            return None if self.inputs else "no trained layer has input moments"
        if not 0 < self.scale() < float("inf"):
            return "every importance is zero, so the penalty would do nothing"
        return None


def _added(new: dict[str, Moments], earlier: dict[str, Moments]) -> dict[str, Moments]:
    # A layer without importance has a share of nothing, which is not a number.
    earlier = {name: moments for name, moments in earlier.items() if moments.trace > 0}
    total = earlier | {name: moments for name, moments in new.items() if moments.trace > 0}
    for name in new.keys() & earlier.keys():
        (rank, width), (earlier_rank, earlier_width) = (
            each[name].vectors.shape for each in (new, earlier)
        )
        if width == earlier_width:
            total[name] = new[name].plus(earlier[name], max(rank, earlier_rank)).to(torch.empty(0))
    return total
