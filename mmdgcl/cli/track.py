"""`mmdgcl track`."""

import argparse
import sys
from contextlib import closing
from typing import Any

from mmdgcl.cli.cameras import say
from mmdgcl.cli.detect import add_detector_arguments, detector_settings
from mmdgcl.cli.media import Run, add_media_arguments
from mmdgcl.compat.quick_start import import_quickly
from mmdgcl.errors import InputError
from mmdgcl.io.lines import parse_lines
from mmdgcl.io.records import Format, RecordWriter

_LINE_TOTALS = {"line": "<12", "in": "d", "out": "d"}
_ZONE_TOTALS = {
    "zone": "<12",
    "visits": "d",
    **dict.fromkeys(("seconds", "mean_seconds", "max_seconds"), ".1f"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's options."""
    parser.add_argument(
        "--line",
        action="append",
        default=[],
        metavar="NAME:X1,Y1,X2,Y2",
        help="count the people whose feet cross it; may be repeated. `in` is left to right across "
        "a line drawn downward, and upward across one drawn to the right",
    )
    add_media_arguments(parser, camera_every="0.1s")
    parser.add_argument(
        "--totals", action="store_true", help="print only the totals of each line and zone"
    )
    parser.add_argument("--mot", action="store_true", help="save the tracks as MOTChallenge text")
    parser.add_argument(
        "--visits", action="store_true", help="save each person's time in each zone as CSV"
    )
    parser.add_argument(
        "--fps", type=float, help="take each folder of photos as a video with this frame rate"
    )
    add_detector_arguments(parser)


def run(args: argparse.Namespace) -> int:
    """Track the people in the inputs, and return the exit code."""
    lines, job = parse_lines(args.line), Run(args)
    if not (lines or job.zones or args.mot or args.overlay):
        raise InputError("nothing to count; give --line NAME:X1,Y1,X2,Y2 or --zones, or --mot")
    if args.visits and not job.zones:
        raise InputError("--visits saves the time spent in zones; give --zones")
    import_quickly("mmdgcl.inference.track")

    from mmdgcl.inference.track import TrackInferencer

    tracker = TrackInferencer(lines=lines, zones=job.zones, fps=args.fps, **detector_settings(args))
    writer = None if args.totals else job.writer(tracker.columns(args.format))
    totals: dict[Any, dict[str, Any]] = {}
    with closing(job.results(tracker, ending=lambda: _end(args, job, [*totals.values()]))) as found:
        for result in found:
            record = result.record()
            if record["totals"]:
                source = {key: record[key] for key in ("path", "camera", "view") if key in record}
                totals[tuple(source.values())] = source | record["totals"]
            if writer:
                for row in tracker.rows(record, args.format):
                    writer.write(row)
    return int(job.failed)


def _end(args: argparse.Namespace, job: Run, totals: list[dict[str, Any]]) -> None:
    """Print the totals. A program that reads crossings as JSON or CSV gets nothing else."""
    stream = sys.stdout if args.totals or args.format == "table" else sys.stderr
    format: Format = args.format if args.totals else "table"
    columns = {"camera" if job.cameras else "path": ""}
    for key, more in {"lines": _LINE_TOTALS, "zones": _ZONE_TOTALS}.items():
        columns |= more if format == "csv" or any(total[key] for total in totals) else {}
    writer = RecordWriter(stream, format, columns | {"missed_seconds": ".1f"})
    if not args.totals:
        print(file=stream)
    for total in totals:
        rows = [total | {"seconds": None, "line": k} | v for k, v in total["lines"].items()]
        rows += [total | {"zone": k} | v for k, v in total["zones"].items()]
        for row in [total] if format == "json" else rows:
            writer.write(row)
    for total in totals:
        news = (
            f"{total.get('camera', total['path'])}: for {total['missed_seconds']:.1f} s of "
            f"{total['seconds']:.1f} s, frames came too slowly to track, or not at all"
        )
        if not total["complete"]:
            remedy = "fewer cameras or a smaller --scale" if job.cameras else "a higher frame rate"
            job.fail(f"{news}, so the totals are too low; use a shorter --every, or {remedy}")
        elif total["missed_seconds"]:
            say(news)
