"""Configs, by path or by packaged name."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmengine.config import config as config_module

from mmdgcl import compat
from mmdgcl.compat.config_packages import CONFIG_ROOT, find_packaged
from mmdgcl.compat.patching import overridden
from mmdgcl.errors import InputError
from mmdgcl.suggestions import nearest, suggest


def _find(config: str | os.PathLike[str]) -> Path:
    if os.fspath(config).startswith("mmdet::"):
        path = find_packaged(os.fspath(config).removesuffix(".py") + ".py")
        if not path.is_file():
            root = find_packaged("mmdet::")
            known = [each.relative_to(root).as_posix() for each in root.glob("*/*.py")]
            near = nearest(os.fspath(config).removeprefix("mmdet::"), known, cutoff=0)
            raise InputError(f"MMDetection has no config {config}. Did you mean mmdet::{near}?")
        return path
    name = os.fspath(config).removeprefix("mmdgcl::").removesuffix(".py")
    for candidate in (Path(config), CONFIG_ROOT / f"{name}.py"):
        if candidate.is_file():
            return candidate
    packaged = [
        path.relative_to(CONFIG_ROOT).with_suffix("").as_posix()
        for path in sorted(CONFIG_ROOT.glob("[!_]*/*.py"))
    ]
    # A name may lack its folder.
    endings = {Path(each).name: each for each in packaged}
    hint = suggest(endings.get(name, name.removeprefix("configs/")), packaged)
    raise InputError(f"{config} is neither a config file nor a packaged name. {hint}")


def options_of(cfg: Config) -> tuple[str, ...]:
    """Return the keys of the options that `apply_options` has merged into a config."""
    return vars(cfg).get("_options", ())


def apply_options(cfg: Config, options: Mapping[str, Any], check: bool = True) -> None:
    """Merge `--cfg-options`. With `check`, a key that is likely to be mistyped is an error."""
    # Beside the settings, so that no dump or digest of the config changes.
    vars(cfg)["_options"] = (*options_of(cfg), *options)
    before = cfg.to_dict()
    try:
        cfg.merge_from_dict(dict(options))
    except (TypeError, LookupError, AttributeError, ValueError) as error:
        raise InputError(
            f"--cfg-options: one of {', '.join(options)} leads into a plain value, or past the "
            "items of a list. Number those from 0, or change the setting in a child config."
        ) from error
    if check and options:
        from mmdgcl.engine.config_keys import check_key

        for key in options:
            check_key(key, before, cfg.to_dict())


def load_config(
    config: str | os.PathLike[str], options: Mapping[str, Any] | None = None, check: bool = False
) -> Config:
    """Read a config.

    Args:
        config: A file, a packaged name such as `mpcount/vgg16_sha`, or `mmdet::FOLDER/FILE.py`.
        options: Settings to override, keyed as in `--cfg-options`.
        check: Refuse an option that is likely to be mistyped.

    Returns:
        The resolved config, with a default `work_dir`.

    Raises:
        InputError: There is no such config, or it or an option has a mistake.
    """
    compat.install(detection=False)
    path = _find(config)
    if path.suffix not in (".py", ".json", ".yaml", ".yml"):
        raise InputError(f"{path} is not a config; give a .py file or a packaged name first.")
    try:
        # MMEngine would print each environment variable that it uses, into `mmdgcl config` too.
        with overridden(config_module, "print_log", lambda *args, **kwargs: None):
            cfg = Config.fromfile(str(path))
    except FileNotFoundError as error:
        if error.filename and Path(error.filename).is_relative_to(CONFIG_ROOT):
            _find(Path(error.filename).relative_to(CONFIG_ROOT))  # Raises, with a suggestion.
        raise
    except (SyntaxError, NameError, KeyError, UnicodeError) as error:
        raise InputError(f"{path} or one of its bases has a mistake: {error}; fix it.") from error
    apply_options(cfg, options or {}, check)
    if cfg.get("work_dir") is None:
        cfg.work_dir = os.path.join("work_dirs", path.stem)
    return cfg
