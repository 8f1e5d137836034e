"""The zones of a running server, in the files that the commands read. A camera may have none."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from mmdgcl.errors import InputError
from mmdgcl.io.labels.matching import name_key
from mmdgcl.io.lines import checked_line, require_on_picture
from mmdgcl.io.media.addresses import Camera
from mmdgcl.io.zones import View, Zones, holds_labelme, write_labelme_zones, write_zones

MAX_NAME_LENGTH = 60


class Zoning(Zones):
    """`Zones` that may not exist yet. It never changes: `saved` returns the next one.

    Raises:
        InputError: The file exists, and cannot be read.
    """

    def __init__(self, path: Path, cameras: Sequence[Camera]) -> None:
        self.path, self.views, self._anyones, self._cameras = path, {}, None, cameras
        if path.is_file() or (path.is_dir() and any(path.rglob("*.json"))):
            super().__init__(path)
        for camera in cameras:
            with suppress(InputError):
                named = camera.name not in camera.shown
                view = self.find(camera.name, alone=len(cameras) == 1, named=named)
                self.views[name_key(camera.name)] = view

    def of(self, camera: str) -> View | None:
        """Return a camera's view, if it has one."""
        return self.views.get(name_key(camera))

    def of_cameras(self, cameras: Sequence[Camera]) -> dict[Camera, View]:
        """Return the views of the cameras that have one."""
        return {camera: view for camera in cameras if (view := self.of(camera.name))}

    def saved(self, view: View) -> "Zoning":
        """Write one camera's view, under its `name`, and return the zones as they are then.

        Raises:
            InputError: A name or shape is not allowed. Nothing is written then.
        """
        for name in (*view.zones, *view.lines):
            if len(name) > MAX_NAME_LENGTH or not name.isprintable():
                raise InputError(f"a name is one line of {MAX_NAME_LENGTH} characters at most")
        for name, line in view.lines.items():
            require_on_picture(name, checked_line(name, line), view.size_hw)
        # Read again, so that what was edited in the file meanwhile is kept.
        now = Zoning(self.path, self._cameras)
        old = now.of(view.name)
        file = old.file if old else self.path
        if file.is_dir():
            write_labelme_zones(file / f"{view.name}.json", view)
        elif old and holds_labelme(file):
            write_labelme_zones(file, view)
        elif file.exists() and holds_labelme(file):
            raise InputError(f"{file} holds one other camera's zones; give --zones its folder")
        else:
            # The commands refuse a camera that the file does not name.
            unnamed = (camera.name for camera in self._cameras if not now.of(camera.name))
            views = {name_key(name): View(file, view.size_hw, name=name) for name in unnamed}
            views |= {key: each for key, each in now.views.items() if each.file == file}
            views[name_key(view.name)] = replace(view, file=file)
            write_zones(file, views.values())
        return Zoning(self.path, self._cameras)
