"""Opening checkpoints without running them.

MMEngine 0.10 cannot open its own checkpoints on torch 2.6 and later, and 0.11 unpickles anything.
Here only tensors, arrays and plain data are unpickled.
"""

import json
import os
import pickle
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlparse

import torch
from safetensors import safe_open

from mmdgcl.checkpoint import plain_pickles
from mmdgcl.compat.patching import overridden
from mmdgcl.config_tree import walk
from mmdgcl.errors import InputError

# The key of the model's description, in a checkpoint's `meta` and in safetensors metadata.
DESCRIPTION_KEY = "mmdgcl"
# Two billion float32 weights with AdamW's state take 22 GiB.
MAX_WEIGHTS_BYTES = 32 * 2**30


def to_json(description: dict[str, Any]) -> str:
    """Return a description as JSON, with the places of its tuples: MMCV refuses lists for some."""
    tuples = [path for path, value in walk(description) if isinstance(value, tuple)]
    return json.dumps({**description, "tuples": tuples})


def _from_json(text: str) -> Any:
    description = json.loads(text)
    tuples = set(map(tuple, description.pop("tuples", ())))

    def restored(node: Any, path: tuple[str, ...]) -> Any:
        if isinstance(node, dict):
            return {key: restored(item, (*path, key)) for key, item in node.items()}
        if not isinstance(node, list):
            return node
        items = [restored(item, (*path, str(index))) for index, item in enumerate(node)]
        return tuple(items) if path in tuples else items

    return restored(description, ())


def _read_safetensors(path: Path) -> dict[str, Any]:
    with safe_open(path, "pt") as file:
        stored = (file.metadata() or {}).get(DESCRIPTION_KEY)
        # A fine-tuned file may also hold its layers' input moments, which are no weights.
        keys = [key for key in file.keys() if not key.startswith("moments/")]  # noqa: SIM118
        state = {key: file.get_tensor(key) for key in keys}
    return {"state_dict": state, "meta": {DESCRIPTION_KEY: _from_json(stored)} if stored else {}}


def _read_pickle(path: Path) -> Any:
    if plain_pickles.is_zip(path):
        with zipfile.ZipFile(path) as archive:
            check_size(path, sum(member.file_size for member in archive.infolist()))
    return plain_pickles.load(path)


def check_size(path: Path, size: int) -> None:
    """Raise `InputError` if `size` bytes are more than a file of weights may hold."""
    if size > MAX_WEIGHTS_BYTES:
        raise InputError(
            f"{path} holds more than {MAX_WEIGHTS_BYTES >> 30} GiB; is it a file of weights?"
        )


def _downloaded(url: str) -> Path:
    """The copy in torch's cache, where MMDetection keeps it too."""
    path = Path(torch.hub.get_dir(), "checkpoints", Path(urlparse(url).path).name)
    if not path.is_file():
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            torch.hub.download_url_to_file(url, str(path))
        except OSError as error:
            raise InputError(
                f"Cannot fetch {url} ({error}). Download it yourself, and give its path."
            ) from error
    return path


def local_file(source: str | os.PathLike[str]) -> Path:
    """Return the existing file that a path or an address names."""
    is_url = str(source).startswith(("http://", "https://"))
    path = _downloaded(str(source)) if is_url else Path(source).expanduser()
    if not path.is_file():
        raise InputError(f"{source}: no such file of weights; check the path.")
    return path


def _read_plain(source: str | os.PathLike[str]) -> Any:
    """Return the file's contents, if they are only tensors, arrays and plain data."""
    path = local_file(source)
    check_size(path, path.stat().st_size)
    try:
        with path.open("rb") as file:
            # By its header too, since the files in the hub's cache have no suffix.
            is_safetensors = file.read(9)[8:] == b"{" or path.suffix.lower() == ".safetensors"
        return _read_safetensors(path) if is_safetensors else _read_pickle(path)
    except (InputError, PermissionError):
        raise
    except pickle.UnpicklingError as error:
        raise InputError(
            f"{path} is not a checkpoint of tensors and plain data, and was not opened because "
            "it could run code. If you trust it, save its state_dict alone with torch.save."
        ) from error
    except Exception as error:  # A damaged pickle raises errors of any type.
        raise InputError(
            f"{path} cannot be read as weights ({type(error).__name__}); it may be cut short. "
            "Copy or download it again."
        ) from error


def read_checkpoint(source: str | os.PathLike[str]) -> dict[str, Any]:
    """Read a checkpoint, bare state dict or safetensors file, as `state_dict` and `meta`."""
    loaded = _read_plain(source)
    if isinstance(loaded, dict) and "state_dict" not in loaded:
        loaded = {"state_dict": loaded}
    state = loaded["state_dict"] if isinstance(loaded, dict) else None
    if not (isinstance(state, dict) and state) or not all(
        isinstance(key, str) and torch.is_tensor(value) for key, value in state.items()
    ):
        raise InputError(f"{source} holds no model weights; give a checkpoint or a state dict.")
    for key in [key for key in state if key.startswith("module.")]:
        state[key.removeprefix("module.")] = state.pop(key)
    if not isinstance(loaded.get("meta"), dict):
        loaded["meta"] = {}
    # MMEngine executes this text when it resumes.
    loaded["meta"].pop("config", None)
    return loaded


@contextmanager
def guarding_mmengine() -> Iterator[None]:
    """Keep MMEngine's own loading, as of an `init_cfg`, from running code within the block."""
    from mmengine.runner import CheckpointLoader
    from mmengine.runner import checkpoint as mmengine_checkpoint

    theirs = CheckpointLoader.load_checkpoint

    def read(filename: str, *args: Any, **kwargs: Any) -> Any:
        return _read_plain(filename)

    def load(filename: str, *args: Any, **kwargs: Any) -> Any:
        has_scheme = re.match(r"(?!https?:)[\w:-]+://", str(filename))
        return (theirs if has_scheme else read)(filename, *args, **kwargs)

    # `torchvision://` and `open-mmlab://` look up an address, and then call this.
    with (
        overridden(CheckpointLoader, "load_checkpoint", load),
        overridden(mmengine_checkpoint, "load_from_http", read),
    ):
        yield
