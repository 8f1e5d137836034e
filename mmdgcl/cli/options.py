"""Options that the commands which take a config share, named as in MMDetection."""

import argparse
import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mmengine.config import Config


class _ConfigOptions(argparse.Action):
    """MMEngine's `DictAction`, imported only when it is used; repeated flags add up."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option: Any = None) -> None:
        from mmengine.config import DictAction

        if not all("=" in value for value in values):
            parser.error(f"{option} takes KEY=VALUE pairs, and goes after the other arguments")
        earlier = getattr(namespace, self.dest) or {}
        DictAction(self.option_strings, self.dest)(parser, namespace, values, option)
        setattr(namespace, self.dest, earlier | getattr(namespace, self.dest))


def add_config_arguments(parser: argparse.ArgumentParser, launcher: bool = True) -> None:
    """Add the config and `--cfg-options`; with `launcher`, also `--work-dir` and `--launcher`."""
    parser.add_argument(
        "config", help="a config file, a packaged name (mpcount/vgg16_sha) or mmdet::FOLDER/FILE.py"
    )
    parser.add_argument(
        "--cfg-options",
        nargs="+",
        action=_ConfigOptions,
        metavar="KEY=VALUE",
        help="override settings, such as train_cfg.max_epochs=1",
    )
    if launcher:
        parser.add_argument("--work-dir", help="for logs and results; default work_dirs/CONFIG")
        parser.add_argument(
            "--launcher",
            choices=["none", "pytorch", "slurm", "mpi"],
            default="none",
            help="the job launcher, for multi-GPU and multi-node runs",
        )
        parser.add_argument(
            "--local_rank", "--local-rank", type=int, default=0, help=argparse.SUPPRESS
        )


def config_from(args: argparse.Namespace) -> "Config":
    """Return the config that the options of `add_config_arguments` ask for."""
    from mmdgcl.engine.config import load_config

    cfg = load_config(args.config, args.cfg_options, check=True)
    if "launcher" in args:
        if args.launcher == "pytorch":
            os.environ.setdefault("LOCAL_RANK", str(args.local_rank))
        cfg.launcher = args.launcher
        cfg.work_dir = args.work_dir or cfg.work_dir
    return cfg


def add_counter_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the options that choose a counter's weights and image size."""
    parser.add_argument(
        "--weights",
        metavar="FILE",
        help="a checkpoint of ours or of the MPCount authors; default: the bundled counter",
    )
    sizes = parser.add_mutually_exclusive_group()
    sizes.add_argument(
        "--size-range",
        nargs=2,
        type=int,
        metavar=("MIN", "MAX"),
        help="bring the short side into this range; default: the range that the model stores",
    )
    sizes.add_argument("--full-size", action="store_true", help="never resize")


def size_range_from(args: argparse.Namespace) -> Any:
    """Return the `size_range` argument that `--size-range` or `--full-size` asks for."""
    return "full" if args.full_size else args.size_range and tuple(args.size_range)
