"""`mmdgcl frames`."""

from __future__ import annotations

import argparse
import sys
from collections import Counter
from contextlib import closing, suppress
from datetime import timezone
from typing import TYPE_CHECKING

from mmdgcl.cli.cameras import CameraLog, add_camera_arguments, cameras_from, seconds, zones_from
from mmdgcl.cli.main import report
from mmdgcl.cli.media import add_input_arguments, find_inputs
from mmdgcl.cli.options import add_counter_arguments, size_range_from
from mmdgcl.errors import InputError
from mmdgcl.io.media.addresses import Camera, require_names
from mmdgcl.io.records import encodable, printable

if TYPE_CHECKING:
    from mmdgcl.experiments.site.frames import FrameExport
    from mmdgcl.io.media.sources import Source
    from mmdgcl.io.zones import Zones

_DURATION = "1m"


def add_arguments(parser: argparse.ArgumentParser) -> None:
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
    args.every = args.every or "1s"
    cameras = cameras_from(args)
    require_names(cameras)
    sources = [] if cameras else find_inputs(args)
    zones = zones_from(args, cameras)

    from mmdgcl.experiments.site.frames import FrameExport
    from mmdgcl.inference.counting_engine import CountingEngine

    export = FrameExport(args.number)
    engine = CountingEngine(args.weights, "auto", args.device, size_range_from(args))
    if cameras:
        errors = _watch(args, cameras, zones, export)
    else:
        errors = _read(args, sources, zones, export)
    saved = Counter(path.parent.name for path in export.save(engine, args.out_dir))
    for camera, pool in export.pools.items():
        line = f"{camera}: {saved[camera]} frames in {args.out_dir}/{camera}"
        if there := len(pool.items) - saved[camera]:
            line += f"; {there} more were there already, and are unchanged"
        if len(pool.items) < args.number:
            line += "; no more differed"
        print(encodable(printable(line), sys.stdout))
    for error in errors:
        report(InputError(printable(error)))
    return 1 if errors else 0


def _watch(
    args: argparse.Namespace, cameras: list[Camera], zones: Zones | None, export: FrameExport
) -> list[str]:
    from mmdgcl.io.media.frame_status import OK
    from mmdgcl.io.media.live import read_cameras

    every = seconds("--every", args.every, bare=False)
    duration = seconds("--duration", args.duration or _DURATION)
    views, log = zones.of_cameras(cameras) if zones else {}, CameraLog(cameras)
    print(f"Watching for {duration:g} s; Ctrl-C saves what has been seen.", file=sys.stderr)
    errors = {}
    with suppress(KeyboardInterrupt), closing(read_cameras(cameras, every, duration)) as frames:
        for frame in frames:
            log.add(frame)
            if frame.status == OK and frame.image is not None:
                # In UTC, so that names stay in order when the clocks go back.
                stem = f"{frame.clock.astimezone(timezone.utc):%Y%m%d-%H%M%S-%f}"[:-3] + "Z"
                name = frame.camera.name
                try:
                    export.offer(name, stem, frame.image, views.get(frame.camera))
                except InputError as error:
                    errors[name] = f"{name}: {error}"
    return [
        errors.get(camera.name, f"{camera.name}: gave no frame that shows a scene")
        for camera in cameras
        if camera.name in errors or camera.name not in export.pools
    ]


def _read(
    args: argparse.Namespace, sources: list[Source], zones: Zones | None, export: FrameExport
) -> list[str]:
    from tqdm import tqdm

    from mmdgcl.io.media.frame_status import OK, FrameWatch
    from mmdgcl.io.media.sources import Frame, read_frames

    errors = []
    for source in tqdm(sources, unit="file", delay=2, leave=False):
        if source.error:
            errors.append(str(source.error))
            continue
        watch, offered = FrameWatch(), False
        # The suffix stays in, so that a.png and a.jpg remain two.
        stem = "-".join(source.name.parts).replace(".", "_")
        # Unless it is named, each video is a camera of its own, and so is each folder of photos.
        own = "-".join(source.name.with_suffix("").parts) if source.is_video else None
        try:
            view = zones.find(*source.cameras) if zones else None
            for frame in read_frames([source], args.every):
                if not isinstance(frame, Frame):
                    errors.append(str(frame))
                    break
                if watch(frame.image, frame.time) == OK:
                    place = "" if frame.index is None else f"-{frame.index:07d}"
                    export.offer(
                        source.camera or own or source.cameras[0], stem + place, frame.image, view
                    )
                    offered = True
            else:
                if not offered:
                    raise InputError("is blank, so there is nothing to label")
        except InputError as error:
            errors.append(f"{source}: {error}")
    return errors
