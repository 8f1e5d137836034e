"""The frames that a user has asked to keep, with their labels, as `mmdgcl finetune` reads them."""

import threading
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

import numpy as np

from mmdgcl.errors import InputError
from mmdgcl.io.atomic import atomic_path
from mmdgcl.io.folders import list_files
from mmdgcl.io.history.summary import as_csv
from mmdgcl.io.media.images import IMAGE_SUFFIXES, write_image
from mmdgcl.io.points.counts import MAX_COUNT, TrueCounts, find_true_counts
from mmdgcl.io.points.labelme import read_heads, write_corrections, write_predictions
from mmdgcl.serve.settings import Settings
from mmdgcl.serve.uploads import upload_results

UPLOADS = "uploads"  # stands for the camera of photos that have none
MAX_KEPT = 1000
FRAMES_OF_A_VIDEO = 8


@dataclass(eq=False)
class Kept:
    """One frame.

    Attributes:
        path: Its picture.
        camera: Its folder's name.
        heads: (N, 2) xy, as predicted or corrected.
        corrected: Whether a user has changed or confirmed the heads.
        typed: The true count that a user has typed.
    """

    path: Path
    camera: str
    heads: np.ndarray
    corrected: bool
    typed: float | None

    @property
    def true_count(self) -> float | None:
        """The typed count, or else the number of corrected heads."""
        return len(self.heads) if self.typed is None and self.corrected else self.typed


class Labelling:
    """`frames/CAMERA/`, with a LabelMe file beside each picture, and `frames/counts.csv`."""

    def __init__(self, settings: Settings) -> None:
        self.folder, self._settings = settings.folder / "frames", settings
        self._lock = threading.Lock()

    def frames(self) -> list[Kept]:
        """Return the frames, each camera's in the order of time.

        Raises:
            InputError: A file of labels cannot be read.
        """
        images = self._images()
        counts = table.counts if images and (table := find_true_counts(self.folder)) else {}
        return [Kept(p, p.parent.name, *read_heads(p), counts.get(p)) for p in images]

    def keep(self, camera: str, image: np.ndarray, result: Any) -> Path:
        """Save a frame with its predicted heads, and return its path.

        Raises:
            InputError: Pictures may not be kept, or there are `MAX_KEPT`.
        """
        if self._settings.hide_people:
            raise InputError("this server was started with --hide-people, and keeps no picture")
        with self._lock:
            if len(self._images()) >= MAX_KEPT:
                raise InputError(f"{MAX_KEPT} frames are kept already; delete some")
            self._settings.make_folder()
            path = self.folder / camera / f"{datetime.now(timezone.utc):%Y%m%d-%H%M%S-%f}Z.jpg"
            excluded = result.view.excluded if result.view else ()
            write_image(path, image, private=True)
            write_predictions(path, result.size_hw, result.points, excluded)
        return path

    def keep_upload(self, counter: Any, name: str, data: bytes) -> None:
        """Save a photo, or frames that are spread over a video."""
        kept = 0
        with closing(upload_results(counter, name, data)) as results:
            for frame, result in results:
                if kept <= min(frame.progress * FRAMES_OF_A_VIDEO, FRAMES_OF_A_VIDEO - 1):
                    self.keep(UPLOADS, frame.image, result)
                    kept += 1

    def correct(self, frame: Kept, heads: Iterable[Any], size_hw: tuple[int, int]) -> None:
        """Save a frame's heads as the true ones."""
        with self._lock:
            frame.heads, frame.corrected = np.reshape(list(heads), (-1, 2)), True
            write_corrections(frame.path, size_hw, frame.heads)

    def type_count(self, frame: Kept, count: float | None) -> None:
        """Save a frame's true count, or with None remove it.

        Raises:
            InputError: It is no number of people.
        """
        if count is not None and not 0 <= count <= MAX_COUNT:
            raise InputError(f"a true count runs from 0 to {MAX_COUNT:,}")
        with self._lock:
            table = find_true_counts(self.folder) or TrueCounts(self.folder / "counts.csv")
            table.counts.pop(frame.path, None)
            table.counts |= {} if count is None else {frame.path: count}
            self._write(table)
            frame.typed = count

    def delete(self, frame: Kept) -> None:
        """Delete a frame and its labels."""
        with self._lock:
            if table := find_true_counts(self.folder):
                table.counts.pop(frame.path, None)
                table.zones.pop(frame.path, None)
                self._write(table)
            frame.path.unlink(missing_ok=True)
            frame.path.with_suffix(".json").unlink(missing_ok=True)

    def _images(self) -> list[Path]:
        exists = self.folder.is_dir()
        return list_files(self.folder, IMAGE_SUFFIXES, lambda error: None) if exists else []

    def _write(self, table: TrueCounts) -> None:
        counts: list[Any] = [(path, None, count) for path, count in table.counts.items()]
        counts += ((p, zone, n) for p, zones in table.zones.items() for zone, n in zones.items())
        rows = [
            {
                "image": path.relative_to(self.folder).as_posix(),
                "count": int(count) if count == int(count) else count,
                "zone": zone,
                "camera": table.cameras.get(path),
            }
            for path, zone, count in counts
        ]
        if not rows:
            return table.table.unlink(missing_ok=True)
        columns = {key: "" for key in rows[0] if any(row[key] is not None for row in rows)}
        with atomic_path(table.table) as partial:
            partial.write_text(as_csv(rows, columns), encoding="utf-8")
