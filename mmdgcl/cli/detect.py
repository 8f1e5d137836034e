"""`mmdgcl detect`."""

import argparse
from typing import Any

from mmdgcl.cli.media import Run, add_archive_arguments, add_media_arguments
from mmdgcl.compat.quick_start import import_quickly


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's options."""
    add_detector_arguments(parser, "; without it --json lists all boxes, since scoring needs them")
    add_media_arguments(parser)
    add_archive_arguments(parser)


def add_detector_arguments(parser: argparse.ArgumentParser, about_scores: str = "") -> None:
    """Add the options that choose a detector and its settings."""
    parser.add_argument(
        "--weights",
        metavar="FILE",
        help="a detector's checkpoint, or detr_r50; default: the bundled detector",
    )
    parser.add_argument("--config", help="its config, if the checkpoint is not one of ours")
    parser.add_argument(
        "--min-score",
        type=float,
        metavar="S",
        help=f"default: the threshold that the weights store, else 0.5{about_scores}",
    )
    parser.add_argument(
        "--class",
        dest="classes",
        action="append",
        metavar="NAME",
        help="report this class, or `all`; may be repeated; default: people",
    )
    parser.add_argument(
        "--scale",
        nargs=2,
        type=int,
        metavar=("LONG", "SHORT"),
        help="fit images into this size; default: the size that the model was tested at",
    )
    parser.add_argument(
        "--precision",
        choices=["fp32", "bf16", "auto"],
        help="auto is bf16 where the hardware has it; default: auto for the bundled detector, "
        "else fp32",
    )
    parser.add_argument(
        "--no-tiles",
        dest="tiles",
        action="store_false",
        help="do not detect again in tiles when the detector runs out of boxes",
    )


def detector_settings(args: argparse.Namespace) -> dict[str, Any]:
    """Return the arguments of `DetectInferencer` that the options give."""
    names = "weights config classes min_score scale precision device tiles optimize"
    return {name: getattr(args, name) for name in names.split()}


def run(args: argparse.Namespace) -> int:
    """Detect in the inputs, and return the exit code."""
    job = Run(args)
    import_quickly("mmdgcl.inference.detect")

    from mmdgcl.inference.detect import DetectInferencer

    all_boxes = args.format == "json" and args.min_score is None
    detector = DetectInferencer(**detector_settings(args), all_boxes=all_boxes, zones=job.zones)
    return job.print_rows(detector)
