"""All that a running server holds. The HTTP API and the page are two views of it."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from mmdgcl import apis
from mmdgcl.errors import InputError
from mmdgcl.inference.results import Record
from mmdgcl.io.zones import View
from mmdgcl.serve.guard import Places
from mmdgcl.serve.labelling import Labelling
from mmdgcl.serve.monitor import Monitor
from mmdgcl.serve.pictures import Overlay, render
from mmdgcl.serve.settings import Settings
from mmdgcl.serve.tuning import Adoptions, Tuning
from mmdgcl.serve.zoning import Zoning


class Venue:
    """Loads the counter, and watches the cameras until `close`.

    Args:
        settings: From the command line.
        tell: Is given each line of news for the log.

    Raises:
        InputError: The weights, the zones or the history cannot be read.
    """

    def __init__(self, settings: Settings, tell: Callable[[str], None] = print) -> None:
        self.settings, self.places = settings, Places()
        self.cameras = {camera.name: camera for camera in settings.cameras}
        zoning = Zoning(settings.zones_path, settings.cameras)
        for name in self.cameras if zoning.views else ():
            view = zoning.of(name)
            tell(f"{name}: " + (f"zones of {view.name} ({view.file})" if view else "has no zones"))
        self.adoptions = Adoptions(settings)
        self.labelling = Labelling(settings)
        self.tuning = Tuning(settings, self.adoptions.folder)
        self._changing, self._loading = threading.Lock(), threading.Lock()
        self._detector: Any = None
        self._drawing = {name: threading.Lock() for name in self.cameras}
        self._drawn: dict[tuple[str, bool, str], tuple[Any, bytes]] = {}
        if self.adoptions.files:
            tell(f"Counting with {self.adoptions.folder / self.adoptions.files[-1]}, as adopted")
        self.monitor = Monitor(settings, self._load(self.adoptions.files), zoning, tell)

    def close(self) -> None:
        """Stop the fine-tune and the cameras."""
        self.tuning.cancel()
        self.monitor.close()

    def states(self) -> list[Record]:
        """Return each camera's latest record."""
        return [self.monitor.state(camera) for camera in self.cameras.values()]

    def counter_for(self, camera: str | None) -> Any:
        """Return the counter for an upload, with the zones if it is from a camera.

        Raises:
            InputError: That camera has no zones.
        """
        return self.monitor.counter.with_zones(self._zones_for(camera))

    def detector_for(self, camera: str | None) -> Any:
        """As `counter_for`, for the detector, which the first call loads."""
        zones = self._zones_for(camera)
        with self._loading:
            if self._detector is None:
                self._detector = apis.DetectInferencer(**self.settings.detector, all_boxes=True)
        return self._detector.with_zones(zones)

    def _zones_for(self, camera: str | None) -> Zoning | None:
        if camera and not self.monitor.zoning.of(camera):
            raise InputError("that camera has no zones; draw some, or name no camera")
        return self.monitor.zoning if camera else None

    def picture(self, camera: str, people: bool, overlay: Overlay) -> bytes | None:
        """Return a camera's latest picture, which is drawn once for all who ask; or None."""
        with self._drawing[camera]:
            seen, key = self.monitor.latest.get(camera), (camera, people, overlay)
            if seen is None or seen.image is None:
                return None
            if self._drawn.get(key, (None,))[0] != seen.clock:
                shown = people and not self.settings.hide_people
                self._drawn[key] = seen.clock, render(seen.image, seen.counted, shown, overlay)
            return self._drawn[key][1]

    def save_view(self, view: View) -> None:
        """Save one camera's zones, and count with them.

        Raises:
            InputError: A name or shape is not allowed.
        """
        with self._changing:
            self.settings.make_folder()
            self.monitor.use(zoning=self.monitor.zoning.saved(view))

    def adopt(self, weights: Path) -> None:
        """Count with a fine-tune's weights, from now on and after a restart."""
        with self._changing:
            others = [name for name in self.adoptions.files if name != weights.name]
            self._use([*others, weights.name])

    def go_back(self) -> None:
        """Count with the weights that were in use before the last `adopt`."""
        with self._changing:
            self._use(self.adoptions.files[:-1])

    def _use(self, files: list[str]) -> None:
        counter = self._load(files)
        self.adoptions.save(files)
        self.monitor.use(counter)

    def _load(self, files: list[str]) -> Any:
        arguments = dict(self.settings.counter)
        if files:
            # A fine-tune stores the size that it was given, and calibrates the range at it.
            arguments.update(weights=self.adoptions.folder / files[-1], size_range=None)
        # A thread that has run torch keeps OpenMP threads until it ends. With more of those than
        # cores, OpenMP sleeps between any two operations, and each count takes a third longer.
        with ThreadPoolExecutor(1) as apart:
            return apart.submit(apis.CountInferencer, **arguments).result()
