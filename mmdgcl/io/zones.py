"""Zones files: ours, which holds every camera, or LabelMe's, one for each."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from msgspec import Meta, Struct

from mmdgcl.errors import InputError
from mmdgcl.io.folders import list_files
from mmdgcl.io.media.addresses import Camera, require_names
from mmdgcl.io.points.labelme import XY, LabelMeFile, is_mask, outline
from mmdgcl.io.points.matching import name_key
from mmdgcl.io.typed_json import decode, read_text

VERSION = 1
MAX_SHAPES, MAX_CORNERS = 200, 2000
_EXPECTED = "`version` and `cameras`, or LabelMe's `shapes`"
_UNIT = r"(?:m2|m²|m\^2|sq\.? ?m|square met(?:re|er)s?)"
_AREA = re.compile(rf"(?:area\W*)?([0-9][0-9.,]*) *{_UNIT}?\.?", re.IGNORECASE)
_AREA_IN_LABEL = re.compile(rf"(.+?)[\s:=(]+([0-9][0-9.,]* *{_UNIT})\)?", re.IGNORECASE)


class _Zone(Struct, forbid_unknown_fields=True):
    polygon: list[XY]
    area_m2: Annotated[float, Meta(gt=0, le=1e9)] | None = None


class _Camera(Struct, forbid_unknown_fields=True):
    size: tuple[Annotated[int, Meta(gt=0, le=10**7)], Annotated[int, Meta(gt=0, le=10**7)]]
    zones: dict[str, _Zone] = {}
    exclude: list[list[XY]] = []


class _File(LabelMeFile):
    version: Any = None
    cameras: Any = None


class _OurFile(Struct):
    cameras: dict[str, _Camera]


@dataclass(eq=False)
class Zone:
    polygons: list[np.ndarray] = field(default_factory=list)
    area_m2: float | None = None


@dataclass(eq=False)
class View:
    """One camera's zones and excluded areas, as (corners, 2) xy on a picture of `size_hw`."""

    file: Path
    size_hw: tuple[int, int]
    zones: dict[str, Zone] = field(default_factory=dict)
    excluded: list[np.ndarray] = field(default_factory=list)

    def scaled(self, size_hw: tuple[int, int]) -> "View":
        """The same areas on a picture of another resolution."""
        scale = np.divide(size_hw, self.size_hw)[::-1]
        # Encoders round sizes: 1920x1080 also comes as 1920x1088 and 854x480.
        if abs(scale[0] / scale[1] - 1) > 0.01:
            raise InputError(
                f"the picture is {size_hw[1]}x{size_hw[0]}, but its zones in {self.file} were "
                f"drawn on {self.size_hw[1]}x{self.size_hw[0]}, another aspect ratio; draw them "
                "on a frame of this shape"
            )
        zones = {
            name: Zone([xy * scale for xy in zone.polygons], zone.area_m2)
            for name, zone in self.zones.items()
        }
        return View(self.file, size_hw, zones, [xy * scale for xy in self.excluded])


class Zones:
    """The views in a zones file, in a LabelMe file, or in a folder of those."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser()
        errors: list[InputError] = []
        is_folder = self.path.is_dir()
        files = list_files(self.path, [".json"], errors.append) if is_folder else [self.path]
        if errors or not files:
            raise errors[0] if errors else InputError(f"{path}: holds no .json file of zones")
        self.views: dict[str, View] = {}
        # A lone LabelMe file does not say whose view it is.
        self._anyones: View | None = None
        for file in files:
            views, from_labelme = _read(file)
            for name, view in views.items():
                if (other := self.views.setdefault(name_key(name), view)) is not view:
                    raise InputError(f"{file}: {name} has zones in {other.file} too; keep one")
            if from_labelme and not is_folder:
                self._anyones = views[file.stem]

    def find(self, *names: str, alone: bool = True) -> View:
        """The view of the first of `names` that has one.

        Args:
            alone: No other camera is being counted, so a lone LabelMe file is this one's.
        """
        found = (self.views.get(name_key(name)) for name in names)
        view = next(filter(None, found), self._anyones if alone else None)
        if view is None:
            raise InputError(
                f"{self.path} has no zones for {names[0]!r}, only for {', '.join(self.views)}; "
                "add it there, with no shapes if it has none, or name the input as NAME=INPUT"
            )
        return view

    def of_cameras(self, cameras: Sequence[Camera]) -> dict[Camera, View]:
        require_names(cameras)
        return {camera: self.find(camera.name, alone=len(cameras) == 1) for camera in cameras}


def _read(path: Path) -> tuple[dict[str, View], bool]:
    try:
        text = read_text(path)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; check the path of the zones") from None
    file = decode(text, _File, path, _EXPECTED)
    if file.shapes is not None:
        return {path.stem: _checked(_drawn_view(path, file))}, True
    if file.cameras is None or file.version is None:
        raise InputError(f"{path}: holds no zones; expected {_EXPECTED}")
    if str(file.version) not in (str(VERSION), f"{VERSION}.0"):
        raise InputError(
            f"{path}: has format version {file.version!r}, and this release reads {VERSION}"
        )
    views = {}
    expected = "for each camera `size`, `zones` (each with `polygon` and `area_m2`) and `exclude`"
    for name, camera in decode(text, _OurFile, path, expected).cameras.items():
        view = View(path, camera.size[::-1])
        for label, zone in camera.zones.items():
            view.zones[label] = Zone([_polygon(view, label, "polygon", zone.polygon)], zone.area_m2)
        view.excluded = [_polygon(view, "exclude", "polygon", xy) for xy in camera.exclude]
        views[name] = _checked(view)
    return views, False


def _drawn_view(path: Path, file: LabelMeFile) -> View:
    if not file.imageHeight or not file.imageWidth:
        raise InputError(f"{path}: states no imageWidth and imageHeight; save it from LabelMe")
    view = View(path, (file.imageHeight, file.imageWidth))
    spellings: dict[str, str] = {}
    for shape in file.shapes or []:
        kind, name = shape.shape_type or "polygon", shape.label.strip()
        if kind == "point":
            continue  # Zones may be drawn on an exported frame, among its heads.
        polygon = _polygon(view, name, kind, shape.points)
        if is_mask(name):
            view.excluded.append(polygon)
            continue
        stated = (shape.description or "").strip()
        if in_label := _AREA_IN_LABEL.fullmatch(name):
            name, stated = in_label[1], in_label[2]
        zone = view.zones.setdefault(spellings.setdefault(name_key(name), name), Zone())
        zone.polygons.append(polygon)
        if (area := _area(path, name, stated)) is not None:
            if zone.area_m2 is not None:
                raise InputError(f"{path}: {name!r} has two areas; state the whole on one shape")
            zone.area_m2 = area
    return view


def _area(path: Path, name: str, text: str) -> float | None:
    """The square metres that a description states. Words alone are the user's own note."""
    stated = _AREA.fullmatch(text)
    if not stated and not re.search(rf"^(area\W*)?[-+.]?[0-9]|[0-9] *{_UNIT}", text, re.IGNORECASE):
        return None
    # 1,200 and 1.200 are each either of two numbers.
    if stated and re.fullmatch(r"[0-9]{1,9}([.,][0-9]{1,2})?", stated[1]):
        area = float(stated[1].replace(",", "."))
        if area > 0:
            return area
    raise InputError(
        f"{path}: cannot read the area of {name!r} from {text[:40]!r}; write square metres alone, "
        "such as 1200 m2 or 12.5 m2"
    )


def _polygon(view: View, name: str, kind: str, points: list[XY]) -> np.ndarray:
    xy = outline(kind, points)
    if xy is None:
        raise InputError(f"{view.file}: the {kind} {name!r} encloses nothing; draw it as a polygon")
    size_wh = np.array(view.size_hw[::-1])
    if np.ptp(xy.clip(0, size_wh), axis=0).min() <= 1 or (
        kind != "circle" and (np.abs(xy / size_wh - 0.5) > 0.6).any()
    ):
        raise InputError(
            f"{view.file}: {name!r} does not lie on a picture of {size_wh[0]}x{size_wh[1]}; give "
            "x and y in pixels, and the size as width and height"
        )
    return xy


def _checked(view: View) -> View:
    polygons = [*view.excluded, *(xy for zone in view.zones.values() for xy in zone.polygons)]
    if len(polygons) > MAX_SHAPES or any(len(xy) > MAX_CORNERS for xy in polygons):
        raise InputError(
            f"{view.file}: a camera has at most {MAX_SHAPES} shapes of {MAX_CORNERS} corners"
        )
    if not all(map(str.strip, view.zones)):
        raise InputError(f"{view.file}: a zone has no name; give it one")
    return view
