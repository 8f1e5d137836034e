"""`mmdgcl train` and `tools/train.py`."""

import argparse

from mmdgcl.cli.options import add_config_arguments, config_from
from mmdgcl.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's options."""
    add_config_arguments(parser)
    parser.add_argument("--amp", action="store_true", help="train in mixed precision")
    parser.add_argument(
        "--auto-scale-lr", action="store_true", help="scale the learning rate with the total batch"
    )
    parser.add_argument(
        "--resume",
        nargs="?",
        const="auto",
        metavar="CHECKPOINT",
        help="continue from this checkpoint, or from the work directory's last if it has one",
    )


def run(args: argparse.Namespace) -> None:
    """Run the command."""
    from mmdgcl.apis.runs import train

    cfg = config_from(args)
    if args.resume:
        cfg.resume = args.resume == "auto" or args.resume
    if args.auto_scale_lr:
        if "base_batch_size" not in (cfg.get("auto_scale_lr") or {}):
            raise InputError("--auto-scale-lr needs auto_scale_lr.base_batch_size in the config.")
        cfg.auto_scale_lr.enable = True
    train(cfg, amp=args.amp)
