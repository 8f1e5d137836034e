"""`mmdgcl test` and `tools/test.py`."""

import argparse

from mmdgcl.cli.options import add_config_arguments, config_from


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's options."""
    add_config_arguments(parser)
    parser.add_argument(
        "checkpoint", help="a file of weights, or bundled, bundled_detector or detr_r50"
    )
    parser.add_argument("--show-dir", help="draw each prediction into this folder")
    parser.add_argument("--out", metavar="FILE.pkl", help="save the predictions, a file a domain")
    parser.add_argument("--tta", action="store_true", help="test-time augmentation; default: flip")
    parser.add_argument(
        "--versus",
        metavar="FILE",
        help="other weights: give the differences, with paired intervals",
    )


def run(args: argparse.Namespace) -> None:
    """Run the command."""
    from mmdgcl.apis.runs import test

    test(config_from(args), args.checkpoint, args.show_dir, args.out, args.tta, args.versus)
