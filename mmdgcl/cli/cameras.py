"""The options for cameras and zones, which the commands that read media share."""

from __future__ import annotations

import argparse
import math
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from mmdgcl.errors import InputError
from mmdgcl.io.media.addresses import Camera, find_cameras, is_camera, read_camera_list
from mmdgcl.io.records import printable

if TYPE_CHECKING:
    from mmdgcl.io.zones import Zones

_UNITS = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600}


def add_camera_arguments(parser: argparse.ArgumentParser, duration: str) -> None:
    """Add `--cameras`, `--duration` and `--zones`; `duration` says what the default is."""
    parser.add_argument(
        "--cameras",
        metavar="FILE",
        help="a list of cameras, one NAME=ADDRESS a line; other users cannot see it in `ps`",
    )
    parser.add_argument(
        "--duration",
        metavar="TIME",
        help=f"how long to watch cameras, such as 30s, 10m or 8h; default: {duration}",
    )
    parser.add_argument(
        "--zones", metavar="FILE", help="a zones file, a LabelMe file, or a folder of those"
    )


def cameras_from(args: argparse.Namespace) -> list[Camera]:
    """Return the cameras among the inputs; none if the inputs are files."""
    listed = read_camera_list(Path(args.cameras).expanduser()) if args.cameras else []
    inputs = [*args.inputs, *listed]
    if not inputs:
        raise InputError("no input is given; name photos, videos or cameras")
    files = [str(position) for position, text in enumerate(inputs, 1) if not is_camera(text)]
    if len(files) == len(inputs):
        if args.duration:
            raise InputError("--duration is how long to watch cameras, and no input is one")
        return []
    if files:
        raise InputError(
            f"input {', '.join(files)} is no camera's address, and the others are; put each "
            "address in quotes, and give files to a command of their own"
        )
    return find_cameras(inputs)


def zones_from(args: argparse.Namespace, cameras: Sequence[Camera] = ()) -> Zones | None:
    """Read the zones. Call it before a model loads, so that a slip is told at once."""
    from mmdgcl.io.zones import Zones

    zones = Zones(args.zones) if args.zones else None
    if zones:
        zones.of_cameras(cameras)
    return zones


def seconds(option: str, text: str, bare: bool = True) -> float:
    """Return the seconds in 30s, 10m or 8h, and if `bare` in a number alone."""
    found = re.fullmatch(r"([0-9]*\.?[0-9]+) *(s|m|min|h|)", text.strip().lower())
    if not found or not (bare or found[2]) or not 0 < float(found[1]) < math.inf:
        raise InputError(f"{option} is {text!r}; for cameras give a time, such as 2s, 10m or 8h")
    return float(found[1]) * _UNITS[found[2]]


def say(line: str) -> None:
    """Print a line on standard error."""
    print(printable(line), file=sys.stderr, flush=True)
