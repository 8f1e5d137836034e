"""`mmdgcl export`."""

import argparse

from mmdgcl.cli.options import add_counter_arguments, size_range_from


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to its parser."""
    parser.epilog = "--weights may also be a detector: a checkpoint, bundled_detector or detr_r50."
    parser.add_argument(
        "output",
        nargs="?",
        help="FILE.onnx or FILE.safetensors; default: counter.onnx or detector.onnx",
    )
    add_counter_arguments(parser)
    parser.add_argument("--config", help="for a checkpoint that does not describe its model")
    parser.add_argument(
        "--half", action="store_true", help="for safetensors: store convolution weights in float16"
    )


def run(args: argparse.Namespace) -> None:
    """Export the model, and print the file's path."""
    from mmdgcl.apis.export import export

    print(export(args.weights, args.output, size_range_from(args), args.half, args.config))
