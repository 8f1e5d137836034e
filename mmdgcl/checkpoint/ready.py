"""The ready models: names that stand for a file of weights wherever one is asked for."""

import os
from dataclasses import dataclass
from pathlib import Path

import torch

from mmdgcl.checkpoint.reading import local_file
from mmdgcl.compat.patching import without_telemetry
from mmdgcl.errors import InputError
from mmdgcl.io.digests import file_digest

BUNDLED, BUNDLED_DETECTOR, DETR_R50 = "bundled", "bundled_detector", "detr_r50"
_PACKAGED = Path(__file__).resolve().parents[1] / "weights"


@dataclass(frozen=True)
class HubFile:
    """One version of one file on the Hugging Face hub."""

    repo: str
    revision: str
    name: str
    sha256: str

    @property
    def url(self) -> str:
        """The address from which a browser gets the file."""
        return f"https://huggingface.co/{self.repo}/resolve/{self.revision}/{self.name}"

    def fetch(self, own_copy: Path) -> Path:
        """Return `own_copy` if it exists, or else the hub cache's, which is downloaded once."""
        if own_copy.is_file():
            return own_copy
        from huggingface_hub import hf_hub_download

        try:
            with without_telemetry():
                return Path(
                    hf_hub_download(self.repo, self.name, revision=self.revision, token=False)
                )
        except Exception as error:  # The hub's HTTP clients share no base class.
            raise InputError(
                f"Cannot get {self.repo} from the hub ({type(error).__name__}). Download "
                f"{self.url} on a machine that is online, and save it here as {own_copy}"
            ) from error

    def check(self, path: Path) -> None:
        """Raise `InputError` unless `path` holds this file."""
        if file_digest(path) != self.sha256:
            raise InputError(
                f"{path} is not {self.repo} as published: its SHA-256 differs. Replace it with "
                f"{self.url}"
            )


HUB_DETR = HubFile(
    "facebook/detr-resnet-50",
    "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b",
    "model.safetensors",
    "830f5e2eeaada8c8c8281779dcc8ab12833972eb8514ed0a35be6c1d4420ad81",
)
READY: dict[str, Path | HubFile] = {
    BUNDLED: _PACKAGED / "counter.safetensors",
    BUNDLED_DETECTOR: _PACKAGED / "detector.safetensors",
    DETR_R50: HUB_DETR,
}


def is_ready(weights: object) -> bool:
    """Return whether `weights` is a ready model's name. A `Path` is always a file."""
    return isinstance(weights, str) and weights in READY


def weights_path(weights: str | os.PathLike[str]) -> Path:
    """Return the local file behind a ready model's name, an address or a path.

    Raises:
        InputError: The file is missing or cannot be downloaded, or a hub model's digest is wrong.
    """
    source = READY[str(weights)] if is_ready(weights) else weights
    if not isinstance(source, HubFile):
        return local_file(source)
    path = source.fetch(Path(torch.hub.get_dir(), "checkpoints", f"{weights}.safetensors"))
    source.check(path)
    return path
