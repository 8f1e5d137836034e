"""`mmdgcl frames`."""

from __future__ import annotations

import argparse
import sys
from contextlib import closing, suppress
from typing import TYPE_CHECKING

from mmdgcl.cli.cameras import add_camera_arguments, cameras_from, say, seconds, zones_from
from mmdgcl.cli.main import report
from mmdgcl.cli.media import add_input_arguments, find_inputs
from mmdgcl.cli.options import add_counter_arguments, size_range_from
from mmdgcl.errors import InputError
from mmdgcl.inference.health import CameraHealth
from mmdgcl.io.folders import Skipped
from mmdgcl.io.media.addresses import Camera, require_names
from mmdgcl.io.records import encodable, printable

if TYPE_CHECKING:
    from mmdgcl.experiments.site.frames import FrameExport
    from mmdgcl.io.media.sources import Source

_DURATION = "1m"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's options."""
    add_input_arguments(parser, every="1s", cameras=True)
    add_camera_arguments(parser, duration=_DURATION)
    parser.add_argument(
        "--number", type=int, default=14, help="frames of each camera; default: %(default)s"
    )
    parser.add_argument(
        "--out-dir", default="frames", metavar="DIR", help="where they go; default: %(default)s"
    )
    add_counter_arguments(parser)


def run(args: argparse.Namespace) -> int:
    """Export the frames, and return the exit code."""
    args.every, skipped = args.every or "1s", Skipped()
    cameras = cameras_from(args)
    require_names(cameras)
    sources = [] if cameras else find_inputs(args, skipped)
    zones = zones_from(args, cameras)

    from mmdgcl.experiments.site.frames import FrameExport
    from mmdgcl.inference.counting_engine import CountingEngine

    engine = CountingEngine(args.weights, "auto", args.device, size_range_from(args))
    export = FrameExport(engine, args.out_dir, args.number, zones)
    try:
        return _watch(args, cameras, export) if cameras else _read(args, sources, export, skipped)
    finally:
        for camera, tally in export.tallies.items():
            line = f"{camera}: {tally.saved} frames in {tally.folder}"
            if tally.already_there:
                line += f"; {tally.already_there} more were there already, and are unchanged"
            if tally.saved + tally.already_there < args.number:
                line += "; no more differed"
            print(encodable(printable(line), sys.stdout))


def _watch(args: argparse.Namespace, cameras: list[Camera], export: FrameExport) -> int:
    every = seconds("--every", args.every, bare=False)
    duration = seconds("--duration", args.duration or _DURATION)
    health, failed = CameraHealth(cameras, say), False
    say(f"Watching for {duration:g} s. Frames are saved as they come, so Ctrl-C loses none.")
    with suppress(KeyboardInterrupt), closing(export.watch(cameras, every, duration)) as events:
        for event in events:
            if isinstance(event, InputError):
                failed = True
                report(printable(str(event)))
            else:
                health.add(event)
    say(health.summary())
    if unseen := [camera.name for camera in cameras if camera.name not in export.tallies]:
        raise InputError(f"{', '.join(unseen)}: gave no frame that shows a scene")
    return int(failed)


def _read(
    args: argparse.Namespace, sources: list[Source], export: FrameExport, skipped: Skipped
) -> int:
    from tqdm import tqdm

    failed, announced = False, set()
    done = export.read(sources, args.every, skipped)
    try:
        for source, view, error in tqdm(
            done, total=len(sources), unit="file", delay=2, leave=False
        ):
            if view and (source.cameras[0], view.name) not in announced:
                announced.add((source.cameras[0], view.name))
                say(f"{source}: zones of {view.name} ({view.file})")
            if error:
                failed = True
                report(printable(str(error)))
    finally:
        say(skipped.summary())
    return int(failed)
