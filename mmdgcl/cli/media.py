"""What `count` and `detect` share: their inputs and outputs, and the loop over the files."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import TYPE_CHECKING, Any

from mmdgcl.errors import InputError

if TYPE_CHECKING:
    from mmdgcl.inference.base import MediaInferencer
    from mmdgcl.io.media.outputs import OutputFolder
    from mmdgcl.io.media.sources import Frame, Source

    # Called once for each file. It yields rows, each with the frame that it describes.
    Handler = Callable[
        [Source, Iterator[Frame], OutputFolder], Iterable[tuple[Frame, Mapping[str, Any]]]
    ]

_QUIET_SECONDS = 2


def add_input_arguments(parser: argparse.ArgumentParser, every: str, cameras: bool) -> None:
    """`every` tells how often frames are taken by default."""
    kinds = "photos, videos, folders or quoted globs"
    if cameras:
        kinds += "; or cameras: rtsp://..., http://..., webcam:0. NAME=INPUT names the camera"
    parser.add_argument("inputs", nargs="*" if cameras else "+", metavar="INPUT", help=kinds)
    parser.add_argument(
        "--every",
        metavar="N|Ns",
        help=f"take every Nth frame of a video (10), or one every N seconds (2s); default: {every}",
    )
    parser.add_argument("--device", help="such as cpu or cuda:0; default: a GPU if there is one")
    _keep_addresses_out_of_errors(parser)


def _keep_addresses_out_of_errors(parser: Any) -> None:
    """argparse quotes what it does not understand, and other errors quote an option's value."""
    from mmdgcl.io.media.addresses import hidden

    parse, error = parser.parse_known_args, parser.error

    def parse_known_args(argv: Any, namespace: Any = None) -> tuple[Any, list[str]]:
        args, rest = parse(argv, namespace)
        if unknown := [word for word in rest if word.startswith("-")]:
            error(f"unrecognized arguments: {' '.join(map(hidden, unknown))}")
        args.inputs += rest
        for name, value in vars(args).items():
            if isinstance(value, str) and hidden(value) != value and not os.path.exists(value):
                error(f"--{name.replace('_', '-')} takes no address; is its value missing?")
        return args, []

    def quiet_error(message: str) -> None:
        if hidden(message) != message:
            message = f"{message.partition(': ')[0]}: an address goes apart, as an INPUT"
        error(message)

    parser.parse_known_args, parser.error = parse_known_args, quiet_error


def add_media_arguments(parser: argparse.ArgumentParser, cameras: bool = False) -> None:
    add_input_arguments(parser, "all" + ", or 1s of a camera" * cameras, cameras)
    formats = parser.add_mutually_exclusive_group()
    for name, summary in {"json": "one JSON object a line", "csv": "CSV"}.items():
        formats.add_argument(
            f"--{name}", dest="format", action="store_const", const=name, help=f"print {summary}"
        )
    parser.set_defaults(format="table")
    parser.add_argument(
        "--out-dir", default="outputs", metavar="DIR", help="where files go; default: %(default)s"
    )
    parser.add_argument(
        "--overlay", action="store_true", help="save each photo or video with the result drawn in"
    )


def find_inputs(args: argparse.Namespace) -> list[Source]:
    """The inputs' files. Call it before loading a model, so that a typing slip is told at once."""
    from mmdgcl.io.media.sources import find_sources
    from mmdgcl.io.media.video import Sampling

    args.every = "1" if args.every is None else args.every
    Sampling.parse(args.every)
    sources = find_sources(args.inputs)
    if len(sources) == 1 and sources[0].error:
        raise sources[0].error
    return sources


def process_inputs(
    args: argparse.Namespace,
    sources: Sequence[Source],
    inferencer: MediaInferencer,
    columns: Mapping[str, str],
    handle: Handler,
) -> int:
    """Print the rows that `handle` yields, after their path, frame and time; give the exit code.

    `columns` are those of `RecordWriter`. A bad file is reported, and the others go on.
    """
    from tqdm import tqdm

    from mmdgcl.cli.main import report
    from mmdgcl.io.media.outputs import OutputFolder
    from mmdgcl.io.media.sources import Frame
    from mmdgcl.io.records import RecordWriter, printable

    when = {"frame": "d", "time": ".2f"} if any(source.is_video for source in sources) else {}
    records = RecordWriter(sys.stdout, args.format, {"path": "", **when, **columns})
    outputs = OutputFolder(args.out_dir, sources)
    positions = {source: position for position, source in enumerate(sources)}
    failures = 0
    # In a log file, the bar is a line now and then.
    on_screen = sys.stderr.isatty()
    bar = tqdm(
        total=len(sources),
        bar_format="{l_bar}{bar}| {n:.1f}/{total} files [{elapsed}<{remaining}]"
        + ("" if on_screen else "\n"),
        delay=_QUIET_SECONDS,
        mininterval=0.1 if on_screen else 5,
        miniters=0,
        leave=not on_screen,
    )

    def make_room() -> None:
        if on_screen and bar.format_dict["elapsed"] >= _QUIET_SECONDS:
            bar.clear()

    def fail(message: str) -> None:
        nonlocal failures
        failures += 1
        make_room()
        report(InputError(printable(message)))

    def good_frames() -> Iterator[Frame]:
        for item in inferencer.frames(sources, args.every):
            if isinstance(item, Frame):
                yield item
                bar.update(max(0, positions[item.source] + item.progress - bar.n))
            else:
                fail(str(item))

    with bar:
        for source, frames in groupby(good_frames(), key=lambda frame: frame.source):
            try:
                for frame, row in handle(source, frames, outputs):
                    if sys.stdout.isatty():
                        make_room()
                    records.write({**_place(frame), **row})
            except InputError as error:
                fail(f"{source}: {error}")
        bar.update(max(0, len(sources) - bar.n))
    if outputs.used:
        print(f"Files are in {outputs.folder}", file=sys.stderr)
    return 1 if failures else 0


def _place(frame: Frame) -> dict[str, Any]:
    when = {} if frame.time is None else {"frame": frame.index, "time": round(frame.time, 3)}
    return {"path": frame.source.path, **when}
