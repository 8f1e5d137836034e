"""Zones and counting lines: our file, which holds every camera, or LabelMe's, one for each."""

import json
import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from msgspec import Meta, Struct

from mmdgcl.errors import InputError
from mmdgcl.io.atomic import atomic_path
from mmdgcl.io.class_names import is_mask
from mmdgcl.io.folders import list_files
from mmdgcl.io.labels.labelme import LabelMeFile
from mmdgcl.io.labels.marks import XY, outline
from mmdgcl.io.labels.matching import name_key
from mmdgcl.io.media.addresses import Camera, require_names
from mmdgcl.io.typed_json import decode, read_text

VERSION = 2
MAX_SHAPES, MAX_CORNERS = 200, 2000
_EXPECTED = "`version` and `cameras`, or LabelMe's `shapes`"
_UNIT = r"(?:m2|m²|m\^2|sq\.? ?m|square met(?:re|er)s?)"
_AREA = re.compile(rf"(?:area\W*)?([0-9][0-9.,]*) *{_UNIT}?\.?", re.IGNORECASE)
_AREA_IN_LABEL = re.compile(rf"(.+?)[\s:=(]+([0-9][0-9.,]* *{_UNIT})\)?", re.IGNORECASE)
_CAPACITY = re.compile(r"[,;(]?\s?\bcapacity[ :=]*([^\s;)]*[^\s;,)])\)?[,;]?", re.IGNORECASE)
# Names of a drawing, a photo or a moment, which say nothing of whose view it is.
_NO_CAMERA = re.compile(r"zone|area|line|frame|image|img|photo|shot|view|draw|[0-9]{4}|^.?$")


class _Zone(Struct, forbid_unknown_fields=True):
    polygon: list[XY] | None = None
    polygons: list[list[XY]] = []
    area_m2: Annotated[float, Meta(gt=0, le=1e9)] | None = None
    capacity: Annotated[int, Meta(gt=0, le=10**9)] | None = None


class _Camera(Struct, forbid_unknown_fields=True):
    size: tuple[Annotated[int, Meta(gt=0, le=10**7)], Annotated[int, Meta(gt=0, le=10**7)]]
    zones: dict[str, _Zone] = {}
    exclude: list[list[XY]] = []
    lines: dict[str, list[XY]] = {}


class _File(LabelMeFile):
    version: Any = None
    cameras: Any = None


class _OurFile(Struct):
    cameras: dict[str, _Camera]


@dataclass(eq=False)
class Zone:
    """A region that gets its own count, with its floor area and capacity if they are known."""

    polygons: list[np.ndarray] = field(default_factory=list)
    area_m2: float | None = None
    capacity: int | None = None


@dataclass(eq=False)
class View:
    """One camera's zones, excluded areas and lines, as (points, 2) xy on a picture of `size_hw`.

    A line has two points, in the order drawn. `name` is the camera's, as `file` spells it.
    """

    file: Path
    size_hw: tuple[int, int]
    zones: dict[str, Zone] = field(default_factory=dict)
    excluded: list[np.ndarray] = field(default_factory=list)
    lines: dict[str, np.ndarray] = field(default_factory=dict)
    name: str = ""

    def scaled(self, size_hw: tuple[int, int]) -> "View":
        """Return the same view on a picture of another resolution.

        Raises:
            InputError: The picture has another aspect ratio, and the view has shapes.
        """
        scale = np.divide(size_hw, self.size_hw)[::-1]
        # Encoders round sizes: 1920x1080 also comes as 1920x1088 and 854x480.
        if abs(scale[0] / scale[1] - 1) > 0.01 and (self.zones or self.excluded or self.lines):
            raise InputError(
                f"the picture is {size_hw[1]}x{size_hw[0]}, but its zones in {self.file} were "
                f"drawn on {self.size_hw[1]}x{self.size_hw[0]}, another aspect ratio; draw them "
                "on a frame of this shape"
            )
        zones = {
            name: replace(zone, polygons=[xy * scale for xy in zone.polygons])
            for name, zone in self.zones.items()
        }
        lines = {name: xy * scale for name, xy in self.lines.items()}
        excluded = [xy * scale for xy in self.excluded]
        return replace(self, size_hw=size_hw, zones=zones, excluded=excluded, lines=lines)


class Zones:
    """The views in a zones file, in a LabelMe file, or in a folder of those.

    Raises:
        InputError: A file cannot be read, or holds a shape that is no zone or line.
    """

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
            for view in views:
                if (other := self.views.setdefault(name_key(view.name), view)) is not view:
                    raise InputError(f"{file}: {view.name} has zones in {other.file} too; keep one")
            if from_labelme and not is_folder:
                self._anyones = views[0]

    def find(self, *names: str, alone: bool = True, named: bool = False) -> View:
        """Return the view of the first of `names` that has one.

        Args:
            names: What the camera may be called, the likeliest first.
            alone: No other camera is being counted, so a lone LabelMe file may be this one's.
            named: The user named the camera, so a file called after another is not its own.

        Raises:
            InputError: No view is this camera's.
        """
        found = (self.views.get(name_key(name)) for name in names)
        if view := next(filter(None, found), None):
            return view
        if alone and self._anyones:
            stem = name_key(self._anyones.name)
            words = {*re.split(r"[\W_]+", stem), name_key(self.path.absolute().parent.name)}
            if not named or name_key(names[0]) in words or _NO_CAMERA.search(stem):
                return self._anyones
        remedy = (
            f"if they are its zones, call the file {names[0]}.json"
            if self._anyones
            else "add it there, with no shapes if it has none, or name the input as NAME=INPUT"
        )
        raise InputError(
            f"{self.path} has no zones for {names[0]!r}, only for {', '.join(self.views)}; {remedy}"
        )

    def of_cameras(self, cameras: Sequence[Camera]) -> dict[Camera, View]:
        """Return each live camera's view, as `find` does."""
        require_names(cameras)
        alone = len(cameras) == 1
        # A camera that the user did not name is called after its address.
        return {c: self.find(c.name, alone=alone, named=c.name not in c.shown) for c in cameras}


def write_zones(path: str | os.PathLike[str], views: Iterable[View]) -> None:
    """Write a zones file with a camera for each view, under the view's `name`.

    Raises:
        InputError: The file would not open again. Nothing is written then.
    """
    cameras = {}
    for view in views:
        if view.name in cameras or not view.name.strip():
            raise InputError(f"{path}: each camera needs a name of its own, not {view.name!r}")
        zones = {}
        for name, zone in view.zones.items():
            one = len(zone.polygons) == 1
            shape = {"polygon": zone.polygons[0]} if one else {"polygons": zone.polygons}
            facts = {"area_m2": zone.area_m2, "capacity": zone.capacity}
            zones[name] = shape | {key: fact for key, fact in facts.items() if fact is not None}
        cameras[view.name] = dict(
            size=view.size_hw[::-1], zones=zones, exclude=view.excluded, lines=view.lines
        )
    content = {"version": VERSION, "cameras": cameras}
    text = json.dumps(content, indent=2, ensure_ascii=False, default=lambda x: x.round(2).tolist())
    parse_zones(text, Path(path))
    with atomic_path(path) as partial:
        partial.write_text(text + "\n", encoding="utf-8")


def holds_labelme(path: Path) -> bool:
    """Return whether a file of zones is LabelMe's."""
    return _read(path)[1]


def write_labelme_zones(path: Path, view: View) -> None:
    """Write a view into a LabelMe file. Its points and its other keys stay as they are.

    Raises:
        InputError: LabelMe's labels cannot hold the view. Nothing is written then.
    """
    content: Any = {"version": "5.0.0", "shapes": []}
    content = json.loads(read_text(path)) if path.exists() else content
    # The file's points and its picture keep their size, if the view has the same shape.
    with suppress(InputError):
        size_hw = content.get("imageHeight"), content.get("imageWidth")
        view = view.scaled(size_hw) if all(size_hw) else view
    drawn = [("exclude", "polygon", xy, "") for xy in view.excluded]
    drawn += [(name, "line", xy, "") for name, xy in view.lines.items()]
    for name, zone in view.zones.items():
        facts = [f"{zone.area_m2:.2f} m2"] if zone.area_m2 else []
        facts += [f"capacity {zone.capacity}"] if zone.capacity else []
        drawn += [
            (name, "polygon", xy, "" if part else ", ".join(facts))
            for part, xy in enumerate(zone.polygons)
        ]
    shapes = [shape for shape in content["shapes"] if shape.get("shape_type") == "point"]
    shapes += (
        dict(label=name, shape_type=kind, points=xy.round(2).tolist(), description=facts)
        for name, kind, xy, facts in drawn
    )
    content = {"imagePath": f"{path.stem}.jpg", "imageData": None} | content | {"shapes": shapes}
    content["imageHeight"], content["imageWidth"] = view.size_hw
    text = json.dumps(content, indent=2, ensure_ascii=False)
    read = _checked(_drawn_view(path, decode(text, _File, path, _EXPECTED)))
    if changed := ({*view.zones} - {*read.zones}) | ({*view.lines} - {*read.lines}):
        raise InputError(f"{path}: the label {min(changed)!r} means something else here; rename it")
    with atomic_path(path) as partial:
        partial.write_text(text + "\n", encoding="utf-8")


def parse_zones(text: str, path: Path) -> list[View]:
    """Return the views in the text of a zones file. `path` names it in messages.

    Raises:
        InputError: The text is no zones file of a known version, or has a bad shape.
    """
    file = decode(text, _File, path, _EXPECTED)
    if file.cameras is None or file.version is None:
        raise InputError(f"{path}: holds no zones; expected {_EXPECTED}")
    if str(file.version).removesuffix(".0") not in ("1", "2"):
        raise InputError(
            f"{path}: has format version {file.version!r}, and this release reads 1 to {VERSION}"
        )
    views = []
    expected = (
        "for each camera `size`, `zones` (each with `polygon`, `area_m2` and `capacity`), "
        "`exclude` and `lines`"
    )
    for name, camera in decode(text, _OurFile, path, expected).cameras.items():
        view = View(path, camera.size[::-1], name=name)
        for label, zone in camera.zones.items():
            parts = [zone.polygon, *zone.polygons] if zone.polygon else zone.polygons or [[]]
            polygons = [_polygon(view, label, "polygon", xy) for xy in parts]
            view.zones[label] = Zone(polygons, zone.area_m2, zone.capacity)
        view.excluded = [_polygon(view, "exclude", "polygon", xy) for xy in camera.exclude]
        for label, points in camera.lines.items():
            _add_line(view, label, points)
        views.append(_checked(view))
    return views


def _read(path: Path) -> tuple[list[View], bool]:
    try:
        text = read_text(path)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; check the path of the zones") from None
    file = decode(text, _File, path, _EXPECTED)
    if file.shapes is not None:
        return [_checked(_drawn_view(path, file))], True
    return parse_zones(text, path), False


def _drawn_view(path: Path, file: LabelMeFile) -> View:
    if not file.imageHeight or not file.imageWidth:
        raise InputError(f"{path}: states no imageWidth and imageHeight; save it from LabelMe")
    view = View(path, (file.imageHeight, file.imageWidth), name=path.stem)
    spellings: dict[str, str] = {}
    for shape in file.shapes or []:
        kind, name = shape.kind, shape.label.strip()
        if kind == "point":
            continue  # Zones may be drawn on an exported frame, among its heads.
        if is_mask(name):
            view.excluded.append(_polygon(view, name, kind, shape.points))
            continue
        if kind in ("line", "linestrip"):
            _add_line(view, name, shape.points)
            continue
        polygon, stated = _polygon(view, name, kind, shape.points), shape.description or ""
        capacities = _CAPACITY.findall(f"{name}\n{stated}")
        name, stated = (_CAPACITY.sub("", text).strip() for text in (name, stated))
        if in_label := _AREA_IN_LABEL.fullmatch(name):
            name, stated = in_label[1], in_label[2]
        zone = view.zones.setdefault(spellings.setdefault(name_key(name), name), Zone())
        zone.polygons.append(polygon)
        if (area := _area(path, name, stated)) is not None:
            if zone.area_m2 is not None:
                raise InputError(f"{path}: {name!r} has two areas; state the whole on one shape")
            zone.area_m2 = area
        for capacity in capacities:
            if zone.capacity or not re.fullmatch("[1-9][0-9]{0,8}", capacity):
                raise InputError(
                    f"{path}: cannot read the capacity of {name!r}; state it once, in plain "
                    "digits, such as capacity 1200"
                )
            zone.capacity = int(capacity)
    return view


def _add_line(view: View, name: str, points: list[XY]) -> None:
    if len(points) != 2 or name in view.lines:
        raise InputError(f"{view.file}: the line {name!r} needs two points and a name of its own")
    xy = np.array(points, np.float64)
    _require_on_picture(view, name, xy, np.max)
    view.lines[name] = xy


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
    _require_on_picture(view, name, xy, np.min, may_overhang=kind == "circle")
    return xy


def _require_on_picture(
    view: View, name: str, xy: np.ndarray, side: Any, may_overhang: bool = False
) -> None:
    """Refuse a shape that is far outside, or whose `side` (min or max) is a pixel at most."""
    size_wh = np.array(view.size_hw[::-1])
    near = may_overhang or (np.abs(xy / size_wh - 0.5) <= 0.6).all()
    if not near or side(np.ptp(xy.clip(0, size_wh), axis=0)) <= 1:
        raise InputError(
            f"{view.file}: {name!r} does not lie on a picture of {size_wh[0]}x{size_wh[1]}; give "
            "x and y in pixels, and the size as width and height"
        )


def _checked(view: View) -> View:
    polygons = [*view.excluded, *(xy for zone in view.zones.values() for xy in zone.polygons)]
    polygons += view.lines.values()
    if len(polygons) > MAX_SHAPES or any(len(xy) > MAX_CORNERS for xy in polygons):
        raise InputError(
            f"{view.file}: a camera has at most {MAX_SHAPES} shapes of {MAX_CORNERS} corners"
        )
    if not all(map(str.strip, [*view.zones, *view.lines])):
        raise InputError(f"{view.file}: a zone or line has no name; give it one")
    return view
