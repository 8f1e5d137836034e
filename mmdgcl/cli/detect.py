"""`mmdgcl detect`."""

import argparse
from collections.abc import Iterator
from typing import Any

from mmdgcl.cli.media import add_media_arguments, find_inputs, process_inputs
from mmdgcl.errors import InputError

_MIN_SCORE = 0.5
_BOX = ("x", "y", "w", "h")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--weights", required=True, metavar="FILE", help="a detector's checkpoint")
    parser.add_argument("--config", help="its config, if the checkpoint is not one of ours")
    parser.add_argument(
        "--min-score",
        type=float,
        metavar="S",
        help=f"default: {_MIN_SCORE}, but --json lists all boxes, since scoring needs them",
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
        default="fp32",
        help="auto is bf16 where the hardware has it; default: %(default)s",
    )
    add_media_arguments(parser)


def run(args: argparse.Namespace) -> int:
    sources = find_inputs(args)
    shown = _MIN_SCORE if args.min_score is None else args.min_score
    if not 0 <= shown <= 1:
        raise InputError(f"--min-score is {shown:g}; give a score from 0 to 1")

    from mmdgcl.inference.detect import DetectInferencer, detect_and_save

    inferencer = DetectInferencer(
        args.weights,
        args.config,
        classes=args.classes,
        min_score=(args.min_score or 0) if args.format == "json" else shown,
        scale=args.scale,
        precision=args.precision,
        device=args.device,
    )

    def rows(source: Any, frames: Any, outputs: Any) -> Iterator[tuple[Any, dict[str, Any]]]:
        overlay_from = shown if args.overlay else None
        for frame, result in detect_and_save(inferencer, source, frames, outputs, overlay_from):
            row = {"count": len(result.above(shown)), **result.record()}
            if args.format != "csv" or not row["boxes"]:
                yield frame, row
            else:
                for box in row["boxes"]:
                    yield frame, row | box | dict(zip(_BOX, box["bbox"], strict=True))

    per_box = dict.fromkeys(("class", "score", *_BOX) if args.format == "csv" else (), "")
    return process_inputs(args, sources, inferencer, {"count": "d", **per_box}, rows)
