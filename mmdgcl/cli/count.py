"""`mmdgcl count`."""

import argparse

from mmdgcl.cli.media import Run, add_archive_arguments, add_media_arguments
from mmdgcl.cli.options import add_counter_arguments, size_range_from
from mmdgcl.cli.report import add_history_arguments, recording
from mmdgcl.compat.quick_start import import_quickly
from mmdgcl.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's options."""
    add_counter_arguments(parser)
    parser.add_argument(
        "--precision",
        choices=["auto", "fp32", "bf16", "int8"],
        default="auto",
        help="default: bf16 and int8 where the hardware has bf16, else fp32; int8 is for x86 CPUs",
    )
    parser.add_argument(
        "--no-reuse",
        dest="reuse",
        action="store_false",
        help="count each frame of a video or camera whole, and not only where it has changed",
    )
    add_media_arguments(parser)
    add_archive_arguments(parser)
    parser.add_argument("--density", action="store_true", help="save density maps as .npy")
    parser.add_argument(
        "--points", action="store_true", help="save head positions as CSV; add them to --json rows"
    )
    parser.add_argument("--plot", action="store_true", help="plot each video's count over time")
    add_history_arguments(parser, "none")


def run(args: argparse.Namespace) -> int:
    """Count the inputs, and return the exit code."""
    job = Run(args)
    if args.plot and not any(source.is_video for source in job.sources):
        raise InputError("--plot draws a video's count over time, and no input is a video")
    with recording(args, job.cameras, job.every) as keep:
        import_quickly("mmdgcl.inference.count")

        from mmdgcl.inference.count import CountInferencer

        settings = args.weights, args.precision, args.device, size_range_from(args), job.zones
        counter = CountInferencer(*settings, optimize=args.optimize, reuse=args.reuse)
        return job.print_rows(counter, keep, points=args.points and args.format == "json")
