"""Exporting varied frames, with the predicted heads as LabelMe points to correct."""

import itertools
import os
import tempfile
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from mmdgcl.errors import InputError
from mmdgcl.functional.polygons import outside, polygon_mask
from mmdgcl.functional.variety import VariedPool
from mmdgcl.io.atomic import fit_name, partial_path
from mmdgcl.io.digests import file_digest
from mmdgcl.io.folders import Skipped
from mmdgcl.io.media.addresses import Camera
from mmdgcl.io.media.frame_status import OK, FrameWatch, is_still, thumbnail
from mmdgcl.io.media.images import encode_image
from mmdgcl.io.media.live import LiveFrame, read_cameras
from mmdgcl.io.media.sources import Source, read_frames
from mmdgcl.io.media.video import DamagedVideoError, recording_start
from mmdgcl.io.points.labelme import write_predictions
from mmdgcl.io.zones import View, Zones

MAX_FRAMES = 500
# For each frame that is asked for, so many are counted before ordinary ones are thinned out.
_COUNTED_IN_FULL = 8


@dataclass
class Tally:
    """What one camera's folder has got.

    Attributes:
        folder: Where its frames are.
        saved: The frames that this run has added.
        already_there: The chosen frames that an earlier run had exported.
    """

    folder: Path
    saved: int = 0
    already_there: int = 0


@dataclass(eq=False)
class _Kept:
    small: np.ndarray
    detail: float
    written: dict[Path, str] = field(default_factory=dict)  # this run's files, and their digests


@dataclass
class _Selection:
    pool: VariedPool[_Kept]
    earlier: set[str]  # the digests of the frames that the folder held before
    seen: int = 0


class FrameExport:
    """Keeps on disk, at every moment, each camera's most varied frames so far, quiet and busy.

    A frame is `FOLDER/CAMERA/STEM.jpg`, beside a LabelMe file; only their owner can read them. One
    that a later frame displaces is deleted, unless it has been edited. No file is ever replaced.

    Args:
        engine: Gives the `CountMap` of an RGB image, as `CountingEngine` does.
        folder: Where the cameras' folders go.
        number: How many frames to keep of each camera.
        zones: Their excluded areas are drawn as regions to ignore.

    Attributes:
        tallies: For each camera that has shown a scene.

    Raises:
        InputError: `number` is out of range.
        OSError: The folder cannot be written.
    """

    def __init__(
        self,
        engine: Callable[[np.ndarray], Any],
        folder: str | os.PathLike[str],
        number: int,
        zones: Zones | None = None,
    ) -> None:
        if not 1 <= number <= MAX_FRAMES:
            raise InputError(f"cannot export {number} frames a camera; ask for 1 to {MAX_FRAMES}")
        self._engine, self._folder, self._number, self._zones = engine, Path(folder), number, zones
        self.tallies: dict[str, Tally] = {}
        self._selections: dict[str, _Selection] = {}
        self._folder.mkdir(parents=True, exist_ok=True)
        try:
            tempfile.TemporaryFile(dir=folder).close()
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(folder)) from None

    def watch(
        self, cameras: Sequence[Camera], every: float, duration: float
    ) -> Generator[LiveFrame | InputError, None, None]:
        """Take frames from live cameras, one every `every` seconds for `duration` seconds.

        Yields:
            Each observation once it is dealt with, and each camera's first error.
        """
        views, failed = self._zones.of_cameras(cameras) if self._zones else {}, set()
        with closing(read_cameras(cameras, every, duration)) as frames:
            for frame in frames:
                name = frame.camera.name
                try:
                    if frame.status == OK and frame.image is not None:
                        self.offer(name, _stamp(frame.clock), frame.image, views.get(frame.camera))
                except InputError as error:
                    if name not in failed:
                        failed.add(name)
                        yield InputError(f"{name}: {error}")
                yield frame

    def read(
        self, sources: Sequence[Source], every: int | str, skipped: Skipped
    ) -> Iterator[tuple[Source, View | None, InputError | None]]:
        """Take frames from photos and recordings, sampled by `every` as in `read_frames`.

        Yields:
            Each source once it is done, with its zones and its error. That is added to `skipped`.
        """
        last = {_camera_of(source): source for source in sources if not source.error}
        for source in sources:
            view = error = None
            reason = "unreadable"
            try:
                if self._zones and not source.error:
                    reason = "without zones that fit"
                    view = self._zones.find(*source.cameras, named=bool(source.camera))
                reason, error = self._read_one(source, every, view)
            except InputError as caught:
                error = InputError(f"{source}: {caught}")
            if error:
                skipped.add(source, reason)
            if not source.error and last[camera := _camera_of(source)] is source:
                self._selections.pop(camera, None)
            yield source, view, error

    def offer(self, camera: str, stem: str, image: np.ndarray, view: View | None = None) -> None:
        """Consider one frame, and save it at once if it is among the most varied.

        Args:
            camera: Its camera's name.
            stem: Names its files. Stems must sort by time, by which frames are held out.
            image: RGB uint8.
            view: Its camera's zones.

        Raises:
            InputError: The zones were drawn on a picture of another shape.
        """
        size_hw = (image.shape[0], image.shape[1])
        masks = view.scaled(size_hw).excluded if view else []
        tally = self.tallies.setdefault(camera, Tally(self._folder / fit_name(camera)))
        if camera not in self._selections:
            earlier = {file_digest(path) for path in tally.folder.glob("*.jpg") if path.is_file()}
            self._selections[camera] = _Selection(VariedPool(self._number), earlier)
        selection, small = self._selections[camera], thumbnail(image)
        pool = selection.pool
        if any(is_still(small, kept.small) for kept in pool.items):
            return
        features = np.asarray(Image.fromarray(small.astype(np.float32)).resize((96, 64))).ravel()
        features = features - 0.75 * features.mean()  # Light counts for less than where people are.
        new = _Kept(small, float(np.abs(np.diff(small)).mean()))
        # Counting is the cost. People add edges, so more or less detail hints at a new extreme.
        selection.seen += 1
        due = selection.seen % (1 + selection.seen // (_COUNTED_IN_FULL * self._number)) == 0
        details = [kept.detail for kept in pool.items]
        if not (due or pool.is_novel(features)) and min(details) <= new.detail <= max(details):
            return
        heads = outside(self._engine(image).points(), polygon_mask(masks, size_hw))
        if (gone := pool.add(new, features, len(heads))) is new:
            return
        try:
            self._save(new, tally, selection, stem, image, heads, masks)
        except BaseException:
            for path in new.written:
                path.unlink(missing_ok=True)
            raise
        if gone and not gone.written:
            tally.already_there -= 1
        elif gone and all(p.is_file() and file_digest(p) == d for p, d in gone.written.items()):
            tally.saved -= 1
            for path in reversed(gone.written):
                path.unlink()

    def _save(
        self,
        kept: _Kept,
        tally: Tally,
        selection: _Selection,
        stem: str,
        image: np.ndarray,
        heads: np.ndarray,
        masks: Sequence[np.ndarray],
    ) -> None:
        tally.folder.mkdir(0o700, exist_ok=True)
        stem = fit_name(stem, 240).replace(".", "_")
        with partial_path(tally.folder / f"{stem}.jpg", private=True) as partial:
            encode_image(partial, image)
            if (digest := file_digest(partial)) in selection.earlier:
                tally.already_there += 1
                return
            names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
            pairs = ((tally.folder / f"{n}.jpg", tally.folder / f"{n}.json") for n in names)
            path, labels = next(pair for pair in pairs if not any(map(os.path.lexists, pair)))
            kept.written = {path: digest, labels: ""}
            partial.replace(path)
        write_predictions(path, (image.shape[0], image.shape[1]), heads, masks)
        labels.chmod(0o600)
        kept.written[labels] = file_digest(labels)
        tally.saved += 1

    def _read_one(
        self, source: Source, every: int | str, view: View | None
    ) -> tuple[str, InputError | None]:
        watch, start, offered = FrameWatch(), None, False
        # The suffix stays in, so that a.png and a.jpg remain two.
        name = "-".join(source.name.parts)
        with closing(read_frames([source], every)) as frames:
            for frame in frames:
                if isinstance(frame, InputError):
                    in_part = isinstance(frame, DamagedVideoError)
                    return "damaged in part" if in_part else "unreadable", frame
                if watch(frame.image, frame.time) != OK:
                    continue
                stem = name
                if frame.time is not None and source.path:
                    start = start or recording_start(source.path)
                    stamp = _stamp(start + timedelta(seconds=frame.time))
                    stem = f"{stamp}-{name}-{frame.index:07d}"
                self.offer(_camera_of(source), stem, frame.image, view)
                offered = True
        blank = InputError(f"{source}: is blank or static, so there is nothing to label")
        return "without a scene", None if offered else blank


def _camera_of(source: Source) -> str:
    """Unless it is named, each video is a camera of its own, and so is each folder of photos."""
    if source.is_video and not source.camera:
        return "-".join(source.name.with_suffix("").parts)
    return source.cameras[0]


def _stamp(clock: datetime) -> str:
    """In UTC, so that names stay in order when the clocks go back."""
    return f"{clock.astimezone(timezone.utc):%Y%m%d-%H%M%S-%f}"[:-3] + "Z"
