"""Points or boxes in CSV or text: a file for each image, or one table for all."""

import csv
import io
import re
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from mmdgcl.errors import InputError
from mmdgcl.io.delimited import (
    DECIMAL_POINT,
    SEPARATORS,
    TITLE_LINES,
    Row,
    data_rows,
    read_numbers,
    split_rows,
)
from mmdgcl.io.labels.document import Document, Format, NotLabelsError
from mmdgcl.io.labels.marks import ImageLabels, Mark, bounding_box, stated_size
from mmdgcl.io.labels.matching import is_image_name
from mmdgcl.io.labels.meaning import state

# Matched against a header cell's letters and digits, so "X (px)" and "center_x" are both found.
_BOX, _UNIT = "(b?box)?", "(px|pixels?|norm(ali[sz]ed)?|rel(ative)?|pct|percent|frac(tion)?)?"
_AXIS = f"{_BOX}(c|cent(er|re|roid)|head|point|pos)?{{}}(c|cent(er|re)|coord(inate)?|pos)?{_UNIT}"
_HEADERS = {
    role: re.compile(pattern)
    for role, pattern in {
        "x": _AXIS.format("x") + "|axis1|col(umn)?",  # napari and NumPy put y first.
        "y": _AXIS.format("y") + "|axis0|row",
        "left": f"(b?box|bb)?(xmin|minx|x[01]|xtl|left){_UNIT}",
        "top": f"(b?box|bb)?(ymin|miny|y[01]|ytl|top){_UNIT}",
        "right": f"{_BOX}(xmax|maxx|x2|xbr|right){_UNIT}",
        "bottom": f"{_BOX}(ymax|maxy|y2|ybr|bottom){_UNIT}",
        "w": f"(b?box|bb)?w(idth)?{_UNIT}",
        "h": f"(b?box|bb)?h(eight)?{_UNIT}",
        "image_w": "(image|img|im|photo|frame|orig(inal)?)w(idth)?",
        "image_h": "(image|img|im|photo|frame|orig(inal)?)h(eight)?",
        "image": "(image|img|photo|picture|file)(file)?(name|path|id)?|path",
        "name": "(class|label|category)(name)?",
        # Rows that differ in one of these are not different people in one picture.
        "version": "(frame|slice|annotator|labell?er|rater|worker|user|observer|reviewer|pass|round"
        "|session|version|camera|video)(id|name|no|nr|num|number|index|idx)?",
    }.items()
}
_CORNERS, _CENTRED = ("left", "top", "right", "bottom"), re.compile("cent|cx|xc|head|point")
# Tables without a header, by their number of columns and the one that names the image.
_PLAIN = {
    (2, None): "x y",
    (6, None): "x y",  # JHU-Crowd++: then width, height, occlusion and blur
    (1, 0): "image x y",
    (3, 0): "image x y",
    (6, 0): "image left top right bottom name",  # Keras RetinaNet
    (6, 3): "name x y image image_w image_h",  # makesense
    (8, 5): "name left top w h image image_w image_h",  # makesense
}


class _Layout(NamedTuple):
    separator: str
    header: Row | None
    width: int
    columns: dict[str, int]
    versions: Sequence[int] = ()
    centred: bool = False  # x and y are heads or centres, even beside a width and a height


def _read(file: Document) -> list[ImageLabels]:
    path = file.path
    try:
        layout = _find_header(file.text) or _guess_columns(path, file.text)
        if layout is None:
            return [ImageLabels(path)]
        header_line, header = layout.header or (0, None)
        rows = [r for r in data_rows(file.text, layout.separator) if r[0] > header_line]
        rows = [row for row in rows if row[1] != header]
    except csv.Error as error:
        raise InputError(f"{path}: not a table ({error}); save it as CSV.") from None
    columns = layout.columns
    if "image" not in columns and rows and (at := _image_column(rows[0][1])) is not None:
        columns = {role: i for role, i in columns.items() if i != at} | {"image": at}
    for line, cells in rows:
        if len(cells) > layout.width or (header is None and 1 < len(cells) < layout.width):
            raise InputError(
                f"{path}, line {line}: {len(cells)} values where {layout.width} belong; fix it."
            )
        cells += [""] * (layout.width - len(cells))
        if "image" in columns and not cells[columns["image"]]:
            raise InputError(f"{path}, line {line}: no image is named; name one on every row.")
    return _entries(file, layout._replace(columns=columns), rows)


def _entries(file: Document, layout: _Layout, rows: list[Row]) -> list[ImageLabels]:
    columns, named = layout.columns, "image" in layout.columns
    roles = [role for role in columns if role not in ("image", "name")]
    place = [columns[role] for role in roles if role in ("x", "y", *_CORNERS)]
    # A row with an image and no position marks an empty scene.
    marked = [row for row in rows if not named or any(row[1][i] for i in place)]
    cells = [(line, row[columns[role]]) for line, row in marked for role in roles]
    numbers = read_numbers(file.path, cells, layout.separator)
    values = {role: numbers[i :: len(roles)] for i, role in enumerate(roles)}
    owners = [row[columns["image"]] if named else None for _, row in marked]
    if "w" in values and "image_w" not in values and _are_image_sizes(values, owners):
        values["image_w"], values["image_h"] = values.pop("w"), values.pop("h")

    listed = dict.fromkeys(row[columns["image"]] for _, row in rows) if named else [None]
    images = {name: ImageLabels(file.path, name, units="assumed") for name in listed}
    # Fractions beside a width and a height are YOLO's centres, unless the user says otherwise.
    centred = (layout.centred or file.meaning.units == "fractions") and not file.meaning.layout
    is_box = "w" in values and "x" in values and not centred
    for i, ((_, row), owner) in enumerate(zip(marked, owners, strict=True)):
        labels = images[owner]
        labels.marks.append(_mark(values, i, is_box))
        labels.marks[-1].name = row[columns["name"]] if "name" in columns else ""
        if "image_w" in values:
            labels.size_hw = stated_size(values["image_h"][i], values["image_w"][i])
        labels.raw_boxes = is_box
        if is_box and not file.meaning.layout:
            labels.note = (
                "x and y are taken as the top left corners of boxes with that width and height; "
                f"if they are centres, state {state('cxcywh')}"
            )
    for at in () if file.meaning.additive else layout.versions:
        seen: dict[str | None, str] = {}
        for (line, row), owner in zip(marked, owners, strict=True):
            if seen.setdefault(owner, row[at]) != row[at] and layout.header:
                raise InputError(
                    f"{file.path}, line {line}: {owner or 'one image'} has rows of "
                    f"{layout.header[1][at]!r} {seen[owner]!r} and {row[at]!r}, which would be "
                    "added up. Keep the rows of one, or name each row's own image in a column "
                    f"`image`; if all are different people, state {state('additive')}."
                )
    return list(images.values())


def _mark(values: dict[str, list[float]], i: int, is_box: bool) -> Mark:
    at = {role: column[i] for role, column in values.items()}
    head = (at["x"], at["y"]) if "x" in at else None
    if head and is_box:
        return Mark(box=(*head, at["w"], at["h"]))
    if "right" in at:
        box = bounding_box([(at["left"], at["top"]), (at["right"], at["bottom"])])
        return Mark(box=box, head=head)
    if "left" in at:
        return Mark(box=(at["left"], at["top"], at["w"], at["h"]), head=head)
    if head and "w" in at:
        return Mark(box=(head[0] - at["w"] / 2, head[1] - at["h"] / 2, at["w"], at["h"]))
    return Mark(head=head)


def _are_image_sizes(values: dict[str, list[float]], owners: list[str | None]) -> bool:
    """Whether plain `width` and `height` are the image's, as in TensorFlow's tables."""
    if "left" in values:
        return "right" in values
    sizes = set(zip(owners, values["w"], values["h"], strict=True))
    rows = zip(values["x"], values["y"], values["w"], values["h"], strict=True)
    inside = all(x <= w * 1.02 and y <= h * 1.02 and min(w, h) >= 100 for x, y, w, h in rows)
    return inside and len(sizes) == len(set(owners))


def _find_header(text: str) -> _Layout | None:
    """The first row that names a position; what stands above it is a title."""
    lines = [line.lstrip("# ") for line in islice(io.StringIO(text), TITLE_LINES)]
    for number, line in enumerate(lines, 1):
        for separator in SEPARATORS:
            for _, cells in split_rows([line], separator):
                if layout := _header_layout(separator, number, cells):
                    return layout
        tokens = re.findall(r"[^\s,;|]+", line)
        if len(tokens) > 1 and all(map(DECIMAL_POINT.fullmatch, tokens)):
            break  # Points are no title.
    return None


def _header_layout(separator: str, number: int, cells: list[str]) -> _Layout | None:
    # pandas and R name the columns of a plain array so.
    if number == 1 and cells in (["0", "1"], ["", "0", "1"], ["V1", "V2"], ["", "V1", "V2"]):
        at = len(cells) - 2
        return _Layout(separator, (number, cells), len(cells), {"x": at, "y": at + 1})
    words = [re.sub(r"[^a-z0-9]", "", cell.lower()) for cell in cells]
    if {"x0", "x1"} <= set(words):
        words = [{"x1": "x2", "y1": "y2"}.get(word, word) for word in words]
    if {"x", "y"} <= set(words):
        # These outrank their look-alikes, such as ImageJ's X(pixel).
        axes = _HEADERS["x"].fullmatch, _HEADERS["y"].fullmatch
        words = [w if len(w) == 1 or not any(is_axis(w) for is_axis in axes) else "" for w in words]
    found = {
        role: [i for i, word in enumerate(words) if pattern.fullmatch(word)]
        for role, pattern in _HEADERS.items()
    }
    # Of image_id and file_name, the name is what finds the file.
    found["image"].sort(key=lambda i: words[i].endswith("id"))
    columns = {role: found[role][0] for role in ("image", "name") if found[role]}
    for pair in ("x y", "left top", "right bottom", "w h", "image_w image_h"):
        if all(len(found[role]) == 1 for role in pair.split()):
            columns |= {role: found[role][0] for role in pair.split()}
    has_box = "left" in columns and ("right" in columns or "w" in columns)
    if not has_box:
        columns = {role: at for role, at in columns.items() if role not in _CORNERS}
    if "axis2" in words or not (has_box or "x" in columns):
        return None
    # ImageJ's X and Y beside BX and BY are centroids, as are JHU-Crowd++'s beside its blur.
    centred = "x" in columns and bool(
        _CENTRED.search(words[columns["x"]]) or {"bx", "blur", "b"}.intersection(words)
    )
    return _Layout(separator, (number, cells), len(cells), columns, found["version"], centred)


def _guess_columns(path: Path, text: str) -> _Layout | None:
    """The layouts that are plain without a header. None if the file holds nothing."""
    lines = (line for line in io.StringIO(text) if not line.lstrip().startswith("#"))
    sample = "".join(islice((line for line in lines if line.strip(SEPARATORS + "\n")), 20))
    if not sample:
        return None
    if all(is_image_name(line.strip()) for line in text.split("\n") if line.strip()):
        raise NotLabelsError(f"{path}: holds a list of images, not labels.")
    separator = next((mark for mark in SEPARATORS if mark in sample), " ")
    rows = [cells for _, cells in data_rows(sample, separator)] or [[""]]
    image = _image_column(rows[0])
    width = len(rows[0]) if image is None else max(map(len, rows))
    roles = _PLAIN.get((width, image), "").split()
    if image is None and width == 6:
        flags = {"".join(cell.removesuffix(".0") for cell in r[4:]) for r in rows if len(r) == 6}
        roles = roles if all(re.fullmatch("[0-3][01]", pair) for pair in flags) else []
    if roles and (image is not None or re.search("[0-9]", rows[0][0])):
        columns = {role: i for i, role in enumerate(roles)}
        return _Layout(separator, None, max(width, len(roles)), columns)
    if any(re.search("(?i)count|people|heads", cell) for cell in rows[0]) and len(rows[0]) > 1:
        raise NotLabelsError(
            f"{path}: holds no positions; a table of counts serves `mmdgcl score` alone."
        )
    is_data = sum(bool(DECIMAL_POINT.fullmatch(cell)) for cell in rows[-1]) > len(rows[-1]) / 2
    raise (InputError if is_data else NotLabelsError)(
        f"{path}, line 1: cannot tell which columns are x and y; add a first line that names the "
        "columns, such as x,y or image,x,y."
    )


def _image_column(cells: list[str]) -> int | None:
    return next((i for i, cell in enumerate(cells) if is_image_name(cell)), None)


FORMAT = Format("CSV or text table", lambda file: file.kind == "text", _read)
