"""VoTT's JSON: its export of a project, or the file that it keeps for each image."""

from urllib.parse import unquote

from msgspec import Struct

from mmdgcl.io.labels.document import Document, Format
from mmdgcl.io.labels.marks import ImageLabels, shape_marks, stated_size

_EXPECTED = "VoTT's `asset` and `regions`"


class _Asset(Struct):
    name: str
    size: dict[str, float] = {}
    state: int = 1  # 0: never looked at


class _Region(Struct):
    type: str
    points: list[dict[str, float]]
    tags: list[str] = []


class _Image(Struct):
    asset: _Asset
    regions: list[_Region]


class _Export(Struct):
    assets: dict[str, _Image]


def _read(file: Document) -> list[ImageLabels]:
    if file.has("assets"):
        images = list(file.decode(_Export, _EXPECTED).assets.values())
    else:
        images = [file.decode(_Image, _EXPECTED)]
    entries = []
    for image in images:
        size_hw = stated_size(image.asset.size.get("height"), image.asset.size.get("width"))
        labels = ImageLabels(file.path, unquote(image.asset.name), size_hw)
        for region in image.regions:
            points = [(point["x"], point["y"]) for point in region.points]
            labels.marks += shape_marks("".join(region.tags[:1]), region.type.lower(), points)
        if image.asset.state or image.regions:
            entries.append(labels)
    return entries


def _recognises(file: Document) -> bool:
    return file.has("asset", "regions") or file.has("assets", "tags")


FORMAT = Format("VoTT JSON", _recognises, _read)
