"""`mmdgcl count`."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import astuple
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mmdgcl.cli.cameras import CameraLog, add_camera_arguments, cameras_from, seconds, zones_from
from mmdgcl.cli.media import add_media_arguments, find_inputs, process_inputs
from mmdgcl.cli.options import add_counter_arguments, size_range_from
from mmdgcl.compat.quick_start import import_quickly
from mmdgcl.errors import InputError
from mmdgcl.io.records import RecordWriter

if TYPE_CHECKING:
    from mmdgcl.inference.count import CountInferencer, CountResult
    from mmdgcl.io.media.addresses import Camera

WHOLE_VIEW = "(whole view)"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_counter_arguments(parser)
    parser.add_argument(
        "--precision",
        choices=["auto", "fp32", "bf16", "int8"],
        default="auto",
        help="default: bf16 where the hardware has it, else fp32; int8 is for x86 CPUs",
    )
    add_media_arguments(parser, cameras=True)
    add_camera_arguments(parser, duration="until stopped")
    parser.add_argument("--density", action="store_true", help="save density maps as .npy")
    parser.add_argument(
        "--points", action="store_true", help="save head positions as CSV; add them to --json rows"
    )
    parser.add_argument("--plot", action="store_true", help="plot each video's count over time")


def run(args: argparse.Namespace) -> int:
    cameras = cameras_from(args)
    sources = [] if cameras else find_inputs(args)
    if args.plot and not any(source.is_video for source in sources):
        raise InputError("--plot draws a video's count over time, and no input is a video")
    wanted = [name for name in ("overlay", "density", "points", "plot") if getattr(args, name)]
    if cameras:
        return _count_cameras(args, cameras, wanted)
    inferencer = _inferencer(args)

    from mmdgcl.inference.count import count_and_save

    def rows(source: Any, frames: Any, outputs: Any) -> Iterator[tuple[Any, dict[str, Any]]]:
        for frame, result in count_and_save(inferencer, source, frames, outputs, wanted):
            for row in _rows(args, result.status, result, list(result.zones)):
                yield frame, row

    return process_inputs(args, sources, inferencer, _columns(args), rows)


def _count_cameras(args: argparse.Namespace, cameras: list[Camera], wanted: list[str]) -> int:
    every = seconds("--every", args.every or "1s", bare=False)
    duration = seconds("--duration", args.duration) if args.duration else None
    inferencer = _inferencer(args, cameras)

    from mmdgcl.inference.count import save_newest

    views = inferencer.zones.of_cameras(cameras) if inferencer.zones else {}
    width = max(len(name) for name in ("camera", *(camera.name for camera in cameras)))
    columns = {"camera": f"<{width}", "clock": "<29", **_columns(args)}
    records, log = RecordWriter(sys.stdout, args.format, columns), CameraLog(cameras)
    with closing(inferencer.watch(cameras, every, duration)) as looks:
        for look in looks:
            camera, clock = look.camera, look.clock.isoformat(timespec="milliseconds")
            zones = list(views[camera].zones) if views else []
            for row in _rows(args, look.status, look.counted, zones):
                records.write({"path": camera.shown, "camera": camera.name, "clock": clock, **row})
            log.add(look)
            save_newest(look, Path(args.out_dir), wanted)
    log.check()
    return 0


def _inferencer(args: argparse.Namespace, cameras: Sequence[Camera] = ()) -> CountInferencer:
    zones = zones_from(args, cameras)
    import_quickly("mmdgcl.inference.count")

    from mmdgcl.inference.count import CountInferencer

    return CountInferencer(args.weights, args.precision, args.device, size_range_from(args), zones)


def _columns(args: argparse.Namespace) -> dict[str, str]:
    if args.zones:
        return {"zone": "<16", "count": ".1f", "per_m2": ".2f", "status": "<11"}
    return {"count": ".1f", "status": "<11"}


def _rows(
    args: argparse.Namespace, status: str, result: CountResult | None, zones: Sequence[str]
) -> list[dict[str, Any]]:
    """One object for JSON; for a table or CSV, a row for the whole view and one for each zone."""

    def short(number: float | None) -> float | None:
        return None if number is None else float(f"{number:.7g}")

    counts = {}
    for name in zones:
        count, per_m2 = astuple(result.zones[name]) if result else (None, None)
        counts[name] = {"count": short(count), "per_m2": short(per_m2)}
    row: dict[str, Any] = {"count": short(result.count if result else None), "status": status}
    if args.format != "json":
        in_zones = [row | {"zone": name} | zone for name, zone in counts.items()]
        return [row | {"zone": WHOLE_VIEW}, *in_zones]
    if args.zones:
        row["zones"] = counts
    if args.points:
        row["points"] = result.points.astype(float).round(1).tolist() if result else None
    return [row]
