"""What `count`, `detect` and `track` share: their options, and the printing of a run."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Callable, Generator, Mapping
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mmdgcl import __version__
from mmdgcl.cli.cameras import add_camera_arguments, cameras_from, say, seconds, zones_from
from mmdgcl.cli.main import report
from mmdgcl.errors import InputError
from mmdgcl.inference.health import CameraHealth
from mmdgcl.io.folders import Skipped
from mmdgcl.io.records import RecordWriter, printable

if TYPE_CHECKING:
    from mmdgcl.inference.base import MediaInferencer
    from mmdgcl.io.media.outputs import OutputFolder
    from mmdgcl.io.media.sources import Source

_QUIET_SECONDS = 2
_OUTPUTS = ("overlay", "density", "points", "plot", "mot", "visits")
# The arguments that change no file's rows.
_HOW = ("inputs", "out_dir", "ray", "run")


def add_input_arguments(parser: argparse.ArgumentParser, every: str, cameras: bool) -> None:
    """Add the inputs, `--every` and `--device`; `every` says what the default is."""
    kinds = "photos, videos, folders or quoted globs"
    if cameras:
        kinds += "; or cameras: rtsp://..., http://..., webcam:0. NAME=INPUT names the camera"
    parser.add_argument("inputs", nargs="*" if cameras else "+", metavar="INPUT", help=kinds)
    parser.add_argument(
        "--every",
        metavar="N|Ns",
        help=f"take every Nth frame of a video (10), or one each time (2s, 5m); default: {every}",
    )
    parser.add_argument("--device", help="such as cpu or cuda:0; default: a GPU if there is one")
    keep_addresses_out_of_errors(parser)


def keep_addresses_out_of_errors(parser: Any) -> None:
    """Make a parser's errors leave out addresses, which may hold passwords."""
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


def add_media_arguments(parser: argparse.ArgumentParser, camera_every: str = "1s") -> None:
    """Add the options for inputs, cameras, zones and outputs."""
    add_input_arguments(parser, f"all, or {camera_every} of a camera", cameras=True)
    add_camera_arguments(parser, duration="until stopped")
    formats = parser.add_mutually_exclusive_group()
    for name, summary in {"json": "one JSON object a line", "csv": "CSV"}.items():
        formats.add_argument(
            f"--{name}", dest="format", action="store_const", const=name, help=f"print {summary}"
        )
    parser.set_defaults(format="table", camera_every=camera_every)
    parser.add_argument(
        "--out-dir", default="outputs", metavar="DIR", help="where files go; default: %(default)s"
    )
    parser.add_argument(
        "--overlay", action="store_true", help="save each photo or video with the result drawn in"
    )
    parser.add_argument(
        "--no-optimize",
        dest="optimize",
        action="store_false",
        help="run the model in plain torch, without the rewrites for speed",
    )


def add_archive_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the options for runs over many files."""
    parser.add_argument(
        "--resume",
        action="store_true",
        help="keep each finished file's rows in --out-dir, and skip the file when run again; "
        "a failure is a row too",
    )
    parser.add_argument(
        "--ray", action="store_true", help="share the files out over the running Ray cluster"
    )


def find_inputs(args: argparse.Namespace, skipped: Skipped | None = None) -> list[Source]:
    """Return the inputs' files. Call it before a model loads, so that a slip is told at once."""
    from mmdgcl.io.media.sources import find_sources
    from mmdgcl.io.media.video import Sampling

    args.every = "1" if args.every is None else args.every
    Sampling.parse(args.every)
    sources = find_sources(args.inputs, skipped)
    if len(sources) == 1 and sources[0].error:
        raise sources[0].error
    return sources


class Run:
    """One command's inputs, checked before a model loads, and the news of their processing.

    Attributes:
        cameras: The live cameras, if the inputs are those.
        sources: The files, otherwise.
        every: The seconds between two observations of a camera.
        zones: From `--zones`.
        failed: Whether an input or an output has failed.
    """

    def __init__(self, args: argparse.Namespace) -> None:
        self._args, self._skipped, self.failed = args, Skipped(), False
        self._wanted = [kind for kind in _OUTPUTS if getattr(args, kind, False)]
        self.cameras = cameras_from(args)
        self.sources = [] if self.cameras else find_inputs(args, self._skipped)
        self.every = 1.0
        if self.cameras:
            self.every = seconds("--every", args.every or args.camera_every, bare=False)
            self._duration = seconds("--duration", args.duration) if args.duration else None
        self.zones = zones_from(args, self.cameras)
        self._resume, self._ray = (getattr(args, flag, False) for flag in ("resume", "ray"))
        self._options: dict[str, Any] = {}
        if self.cameras and (self._resume or self._ray):
            raise InputError("--resume and --ray are for files; leave them out for a camera")

    def writer(self, columns: Mapping[str, str]) -> RecordWriter:
        """Return a writer of rows with these columns, after those that say where a row is from."""
        if self.cameras:
            width = max(len(name) for name in ("camera", *(one.name for one in self.cameras)))
            first = {"camera": f"<{width}", "clock": "<29"}
        elif any(source.is_video for source in self.sources):
            first = {"path": "", "frame": "d", "time": ".2f"}
        else:
            first = {"path": ""}
        last = {"error": ""} if self._resume and self._args.format == "csv" else {}
        return RecordWriter(sys.stdout, self._args.format, {**first, **columns, **last})

    def print_rows(
        self, inferencer: MediaInferencer, keep: Callable[[Any], None] | None = None, **options: Any
    ) -> int:
        """Print the rows of each result, and return the exit code.

        `keep` is given each result first, and `options` go to its `record`.
        """
        writer, self._options = self.writer(inferencer.columns(self._args.format)), options
        with closing(self.results(inferencer)) as results:
            for result in results:
                if keep:
                    keep(result)
                for row in inferencer.rows(result.record(**options), self._args.format):
                    writer.write(row)
        return int(self.failed)

    def results(
        self, inferencer: MediaInferencer, ending: Callable[[], None] = lambda: None
    ) -> Generator[Any, None, None]:
        """Yield each `Result`, or `CameraResult`. A failure is reported, and the rest goes on.

        However the run ends, `ending` is called, and the last line says what was skipped.
        """
        health = CameraHealth(self.cameras, say)
        try:
            yield from self._watch(inferencer, health) if self.cameras else self._read(inferencer)
        finally:
            ending()
            say((health if self.cameras else self._skipped).summary())
        health.check()

    def fail(self, error: Exception | str) -> None:
        """Report an error that leaves the rest of the run to go on."""
        self.failed = True
        report(error if isinstance(error, OSError) else printable(str(error)))

    def _watch(
        self, inferencer: MediaInferencer, health: CameraHealth
    ) -> Generator[Any, None, None]:
        from mmdgcl.inference.jobs import LiveFiles

        for camera, view in (self.zones.of_cameras(self.cameras) if self.zones else {}).items():
            say(f"{camera.name}: zones of {view.name} ({view.file})")
        with (
            closing(LiveFiles(Path(self._args.out_dir), self._wanted)) as files,
            closing(inferencer.watch(self.cameras, self.every, self._duration)) as watched,
        ):
            for seen in watched:
                if error := files.save(seen):
                    self.fail(error)
                yield seen
                health.add(seen)

    def _items(self, inferencer: MediaInferencer, outputs: OutputFolder) -> Generator:
        from mmdgcl.inference.cluster import run_on_ray
        from mmdgcl.inference.jobs import Job
        from mmdgcl.inference.resume import Journal, content_of

        args = self._args
        job = Job(inferencer, args.every, outputs, self._wanted, self._options)
        run = partial(run_on_ray, job) if self._ray else job.run
        if not self._resume:
            return run(self.sources)
        settings = {name: repr(value) for name, value in vars(args).items() if name not in _HOW}
        files = [content_of(getattr(args, name, None)) for name in ("weights", "config", "zones")]
        journal = Journal(args.out_dir, [__version__, type(inferencer).__name__, settings, files])
        return journal.resumed(self.sources, run, job.record, inferencer.empty_record(None), say)

    def _read(self, inferencer: MediaInferencer) -> Generator[Any, None, None]:
        from tqdm import tqdm

        from mmdgcl.inference.base import Failure
        from mmdgcl.io.media.outputs import OutputFolder

        outputs = OutputFolder(self._args.out_dir, self.sources)
        items = self._items(inferencer, outputs)
        positions = {source: position for position, source in enumerate(self.sources)}
        announced = set()
        # In a log file, the bar is a line now and then.
        on_screen = sys.stderr.isatty()
        bar = tqdm(
            total=len(self.sources),
            bar_format="{l_bar}{bar}| {n:.1f}/{total} files [{elapsed}<{remaining}]"
            + ("" if on_screen else "\n"),
            delay=_QUIET_SECONDS,
            mininterval=0.1 if on_screen else 5,
            miniters=0,
            leave=not on_screen,
        )
        try:
            with bar, closing(items):
                for item in items:
                    shares_screen = sys.stdout.isatty() or not isinstance(item, tuple)
                    if on_screen and shares_screen and bar.format_dict["elapsed"] >= _QUIET_SECONDS:
                        bar.clear()
                    if isinstance(item, Failure):
                        if item.reason:
                            self._skipped.add(item.name, item.reason)
                        self.fail(item.error)
                    else:
                        frame, view = item[0], item[1].view
                        named = view and (frame.source.cameras[0], view.name)
                        if view and self.zones and named not in announced:
                            announced.add(named)
                            say(f"{frame.source}: zones of {view.name} ({view.file})")
                        yield item[1]
                        bar.update(max(0, positions.get(frame.source, 0) + frame.progress - bar.n))
                bar.update(max(0, len(self.sources) - bar.n))
        finally:
            if outputs.used:
                say(f"Files are in {outputs.folder}")
