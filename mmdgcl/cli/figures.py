"""`mmdgcl figures`."""

import argparse
import sys
from pathlib import Path

from mmdgcl.cli.options import add_config_arguments, config_from
from mmdgcl.io.folders import Skipped


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's options."""
    add_config_arguments(parser, launcher=False)
    parser.add_argument("checkpoint", help="a file of weights, or `bundled`")
    parser.add_argument(
        "--number", type=int, default=4, help="images of each test set; default: %(default)s"
    )
    parser.add_argument("--out-dir", metavar="DIR", help="default: work_dirs/CONFIG/figures")
    parser.add_argument(
        "--format", choices=["jpg", "png", "pdf", "svg"], default="jpg", help="default: jpg"
    )
    parser.add_argument("--device", help="such as cpu or cuda:0; default: a GPU if there is one")


def run(args: argparse.Namespace) -> None:
    """Run the command."""
    from mmdgcl.experiments.figures import draw_figures

    cfg = config_from(args)
    out_dir = args.out_dir or Path(cfg.work_dir, "figures")
    skipped = Skipped()
    how = args.number, args.device, args.format, skipped
    for path in draw_figures(cfg, args.checkpoint, out_dir, *how):
        print(path, flush=True)
    print(skipped.summary(), file=sys.stderr)
