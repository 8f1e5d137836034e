"""`mmdgcl figures`."""

import argparse
from pathlib import Path

from mmdgcl.cli.options import add_config_arguments, config_from


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_arguments(parser, launcher=False)
    parser.add_argument("checkpoint", help="a file of weights, or `bundled`")
    parser.add_argument(
        "--number", type=int, default=4, help="images of each test set; default: %(default)s"
    )
    parser.add_argument("--out-dir", metavar="DIR", help="default: work_dirs/CONFIG/figures")
    parser.add_argument("--device", help="such as cpu or cuda:0; default: a GPU if there is one")


def run(args: argparse.Namespace) -> None:
    from mmdgcl.experiments.figures import draw_figures

    cfg = config_from(args)
    out_dir = args.out_dir or Path(cfg.work_dir, "figures")
    for path in draw_figures(cfg, args.checkpoint, out_dir, args.number, args.device):
        print(path, flush=True)
