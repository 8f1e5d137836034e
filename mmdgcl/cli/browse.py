"""`mmdgcl browse`."""

import argparse
from pathlib import Path

from mmdgcl.cli.options import add_config_arguments, config_from


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's options."""
    add_config_arguments(parser, launcher=False)
    parser.add_argument(
        "--split", choices=["train", "val", "test"], default="train", help="default: %(default)s"
    )
    parser.add_argument(
        "--number", type=int, default=8, help="images of each data set; default: %(default)s"
    )
    parser.add_argument("--out-dir", metavar="DIR", help="default: work_dirs/CONFIG/browse")


def run(args: argparse.Namespace) -> None:
    """Run the command."""
    from mmdgcl.apis.browse import browse

    cfg = config_from(args)
    for path in browse(cfg, args.out_dir or Path(cfg.work_dir, "browse"), args.split, args.number):
        print(path, flush=True)
