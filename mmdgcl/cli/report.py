"""`mmdgcl report`, and the options of the commands that write a history."""

import argparse
import math
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import date, datetime
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from mmdgcl.cli.cameras import say
from mmdgcl.errors import InputError
from mmdgcl.io.records import RecordWriter


def add_history_arguments(parser: argparse.ArgumentParser, default: str) -> None:
    """Add `--history` and `--keep-days`; `default` says where the history goes without them."""
    parser.add_argument(
        "--history",
        metavar="FILE",
        help=f"add the cameras' counts to this SQLite file; default: {default}",
    )
    parser.add_argument(
        "--keep-days",
        type=_days,
        metavar="N",
        help="delete history older than this; default: keep each minute's figures for good",
    )


@contextmanager
def recording(
    args: argparse.Namespace, cameras: Sequence[object], every: float
) -> Iterator[Callable[[Any], None]]:
    """Yield a function that adds a counter's `CameraResult` to `--history`, if that is given."""
    if not args.history:
        if args.keep_days:
            raise InputError("--keep-days is how long to keep a history; give --history FILE")
        yield lambda seen: None
        return
    if not cameras:
        raise InputError("--history stores the counts of cameras, and no input is one")
    from mmdgcl.io.history.store import History

    with closing(History(args.history, every, args.keep_days, say)) as history:
        yield lambda seen: history.add(seen.record(), seen.counted and seen.counted.view)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's options."""
    parser.add_argument(
        "input",
        metavar="FILE",
        help="a history, the folder of `mmdgcl serve`, or the CSV of `mmdgcl count` or `track`",
    )
    for flag, which in {"from": "first", "to": "last"}.items():
        parser.add_argument(
            f"--{flag}",
            dest=which,
            type=date.fromisoformat,
            metavar="DAY",
            help=f"the {which} day, such as 2027-01-31; default: the {which} that has a row",
        )
    parser.add_argument("--camera", metavar="NAME", help="only this camera")
    parser.add_argument(
        "--timezone",
        type=_time_zone,
        metavar="NAME",
        help="where the days begin, such as Europe/Paris; default: a CSV's own, or this computer's",
    )
    parser.add_argument(
        "--start",
        type=datetime.fromisoformat,
        metavar="CLOCK",
        help="for the CSV of a video: when it began, such as 2027-01-31T09:30",
    )
    parser.add_argument(
        "--out",
        metavar="FILE",
        help="the chart, as PNG, PDF or SVG; default: outputs/FILE.chart.png",
    )
    formats = parser.add_mutually_exclusive_group()
    for name, summary in {"json": "one JSON object a line", "csv": "CSV"}.items():
        formats.add_argument(
            f"--{name}", dest="format", action="store_const", const=name, help=f"print {summary}"
        )
    parser.set_defaults(format="table")


def run(args: argparse.Namespace) -> None:
    """Print the daily summary, and save the chart."""
    from mmdgcl.io.atomic import Output
    from mmdgcl.io.folders import Skipped
    from mmdgcl.io.history.logs import opened
    from mmdgcl.io.history.summary import SUMMARY_COLUMNS, daily_summary, day_span, timeline
    from mmdgcl.visualization.figure import check_figure_path, save_figure
    from mmdgcl.visualization.history import plot_history

    path, skipped = Path(args.input).expanduser(), Skipped()
    out = Path(args.out or f"outputs/{path.absolute().name}.chart.png").expanduser()
    check_figure_path(out)
    with opened(path, skipped, args.start, args.timezone) as (db, zone):
        if not (span := day_span(db, zone)):
            raise InputError(f"{path}: holds no counts yet; count some cameras with --history")
        days = args.first or span[0], args.last or span[1]
        if not (rows := daily_summary(db, *days, args.camera, zone)):
            raise InputError(
                f"{path}: has no rows of that camera on those days; it runs from {span[0]} to "
                f"{span[1]}"
            )
        chart = timeline(db, *days, args.camera, zone)
    columns = SUMMARY_COLUMNS
    if args.format == "table":
        rows, columns = _aligned(rows, columns)
    writer = RecordWriter(sys.stdout, args.format, columns)
    for row in rows:
        writer.write(row)
    output = Output(out, origin=f"report of {path.resolve()}")
    with output.writing() as partial:
        save_figure(plot_history(chart, zone), partial)
    say(f"The chart is {output.path}")
    say(skipped.summary())


def _aligned(rows: list[Any], columns: dict[str, str]) -> tuple[list[Any], dict[str, str]]:
    """All rows are known, so the day and the names can lead, and empty columns be left out."""
    cells, widths = {}, {}
    for name, spec in columns.items():
        texts = ["" if row[name] is None else format(row[name], spec) for row in rows]
        if any(texts):
            width = max(map(len, [name, *texts]))
            cells[name] = [text.rjust(width) if spec else text for text in texts]
            widths[name] = f"<{width}"
    return [{name: cells[name][at] for name in cells} for at in range(len(rows))], widths


def _days(text: str) -> float:
    if not 1 <= (days := float(text)) < math.inf:
        raise argparse.ArgumentTypeError("give a number of days from 1")
    return days


def _time_zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise argparse.ArgumentTypeError("give a time zone's name, such as Europe/Paris") from None
