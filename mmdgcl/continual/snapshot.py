"""What is kept of the old data: weights and their importance, in one safetensors file."""

import json
import os
from dataclasses import dataclass
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from mmdgcl.checkpoint.reading import check_size
from mmdgcl.errors import InputError
from mmdgcl.io.atomic import atomic_path

FORMAT = "mmdgcl-snapshot"
VERSION = 1


def check_decay(decay: float) -> None:
    if not (isinstance(decay, int | float) and 0 < decay <= 1):
        raise InputError(f"The decay is {decay!r}; give a number above 0 and at most 1.")


def check_same_estimator(earlier: str, later: str) -> None:
    if earlier != later:
        raise InputError(
            f"The snapshot is by {earlier}, and the settings ask for {later}; use the same "
            "estimator throughout."
        )


@dataclass(frozen=True)
class Snapshot:
    """Float32 tensors on the CPU, keyed by the unwrapped model's parameter names."""

    anchors: dict[str, Tensor]
    importance: dict[str, Tensor]
    curvature: float
    """The total stiffness at a lambda of 1; see `ImportanceSums.curvature`."""
    estimator: str
    images: int

    def scale(self) -> float:
        """What turns importance into stiffness at a lambda of 1; zero if nothing is important."""
        total = sum(float(tensor.sum()) for tensor in self.importance.values())
        return self.curvature / total if total > 0 else 0.0

    def after(self, earlier: "Snapshot", decay: float = 1.0) -> "Snapshot":
        """Online EWC: these anchors, held by their own stiffness plus `decay` of the earlier one.

        The result is no larger than either, however many domains it stands for.
        """
        check_decay(decay)
        check_same_estimator(earlier.estimator, self.estimator)
        scale, earlier_scale = self.scale(), decay * earlier.scale()
        stiffness = {name: tensor * scale for name, tensor in self.importance.items()}
        anchors = dict(self.anchors)
        for name, tensor in earlier.importance.items():
            # A layer that is frozen now keeps what it had, and one of a new shape starts afresh.
            if anchors.setdefault(name, earlier.anchors[name]).shape == tensor.shape:
                stiffness[name] = stiffness.get(name, 0) + tensor * earlier_scale
        total = sum(float(tensor.sum()) for tensor in stiffness.values())
        return Snapshot(anchors, stiffness, total, self.estimator, self.images + earlier.images)

    def save(self, path: str | os.PathLike[str]) -> None:
        groups = {"anchor": self.anchors, "importance": self.importance}
        tensors = {
            f"{group}/{name}": tensor.contiguous()
            for group, members in groups.items()
            for name, tensor in members.items()
        }
        header = dict(
            version=VERSION, curvature=self.curvature, estimator=self.estimator, images=self.images
        )
        with atomic_path(path) as partial:
            partial.write_bytes(save(tensors, {FORMAT: json.dumps(header)}))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Snapshot":
        remedy = "Take one with `mmdgcl snapshot CONFIG CHECKPOINT`."
        if not Path(path).is_file():
            raise InputError(f"{path}: there is no such snapshot. {remedy}")
        check_size(Path(path), os.path.getsize(path))
        try:
            with safe_open(path, framework="pt") as file:
                header = json.loads((file.metadata() or {})[FORMAT])
                version = header["version"]
                if version == VERSION:
                    keys = file.keys()
                    names = sorted({key.partition("/")[2] for key in keys})
                    snapshot = cls(
                        {name: file.get_tensor(f"anchor/{name}") for name in names},
                        {name: file.get_tensor(f"importance/{name}") for name in names},
                        float(header["curvature"]),
                        str(header["estimator"]),
                        int(header["images"]),
                    )
        except (SafetensorError, KeyError, TypeError, ValueError) as error:
            raise InputError(f"{path} is not a whole snapshot ({error}). {remedy}") from error
        if version != VERSION:
            raise InputError(
                f"{path} is a snapshot of version {version}, and this mmdgcl reads version "
                f"{VERSION}. Upgrade mmdgcl."
            )
        if fault := snapshot.fault():
            raise InputError(f"{path} is damaged: {fault}. {remedy}")
        return snapshot

    def fault(self) -> str | None:
        """Why no penalty can be built on this, if so."""
        for name, anchor in self.anchors.items():
            importance = self.importance[name]
            if importance.shape != anchor.shape:
                return f"{name} and its importance differ in shape"
            if not (anchor.isfinite().all() and (importance.isfinite() & (importance >= 0)).all()):
                return f"{name} or its importance is not finite, or the importance is negative"
        if not 0 < self.scale() < float("inf"):
            return "every importance is zero, so the penalty would do nothing"
        return None
