"""`mmdet::` and `mmdgcl::` bases in configs.

MMEngine 0.10 finds packages through `pkg_resources`, which setuptools 82 dropped, and knows only a
fixed table of them.
"""

import importlib.util
from pathlib import Path

from mmengine.config import Config
from mmengine.config import config as config_module

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel holds the configs where MMEngine expects them; a checkout, beside the package.
CONFIG_ROOT = _PACKAGE / ".mim" / "configs"
if not CONFIG_ROOT.is_dir():
    CONFIG_ROOT = _PACKAGE.parent / "configs"

_find_base = Config._get_cfg_path


def _is_installed(package: str) -> bool:
    return importlib.util.find_spec(package) is not None


def _installed_path(package: str) -> str:
    spec = importlib.util.find_spec(package)
    assert spec is not None and spec.origin is not None
    return str(Path(spec.origin).parent)


def find_packaged(name: str) -> Path:
    """Return the path of `PACKAGE::folder/config.py`, for mmdgcl or an OpenMMLab package."""
    package, _, relative = name.partition("::")
    if package == "mmdgcl":
        return CONFIG_ROOT / relative
    return Path(_installed_path(package), ".mim", "configs", relative)


def _find_base_or_ours(cfg_path: str, filename: str) -> tuple[str, str | None]:
    if cfg_path.startswith("mmdgcl::"):
        return str(find_packaged(cfg_path)), None
    return _find_base(cfg_path, filename)


def install() -> None:
    """Let MMEngine's configs find `mmdet::` and `mmdgcl::` bases."""
    config_module.is_installed = _is_installed
    config_module.get_installed_path = _installed_path
    Config._get_cfg_path = staticmethod(_find_base_or_ours)
