"""CrowdHuman's `.odgt`: full-body boxes, with their visible parts and their heads."""

from msgspec import Struct

from mmdgcl.io.boxes import Box, ImageId
from mmdgcl.io.class_names import PERSON, is_person
from mmdgcl.io.labels.document import Document, Format
from mmdgcl.io.labels.marks import ImageLabels, Mark, stated_size, visible_part
from mmdgcl.io.typed_json import Pixels


class _Extra(Struct, gc=False, frozen=True):
    ignore: int | bool = 0


class _Box(Struct, gc=False):
    tag: str
    fbox: Box
    vbox: Box | None = None
    hbox: Box | None = None
    extra: _Extra = _Extra()


class _Record(Struct, gc=False):
    ID: ImageId
    gtboxes: list[_Box]
    height: Pixels = 0
    width: Pixels = 0


def _read(file: Document) -> list[ImageLabels]:
    records = file.records(_Record, "CrowdHuman labels: on each line `ID` and `gtboxes`")
    people = set(filter(is_person, {box.tag for record in records for box in record.gtboxes}))
    entries = []
    for record in records:
        marks = [
            Mark(
                PERSON,
                box.fbox,
                (h[0] + h[2] / 2, h[1] + h[3] / 2) if (h := box.hbox) else None,
                ignore=box.tag not in people or box.extra.ignore != 0,
                visibility=visible_part(box.fbox, box.vbox or box.fbox),
            )
            for box in record.gtboxes
        ]
        size_hw = stated_size(record.height, record.width)
        entries.append(ImageLabels(file.path, f"{record.ID}.jpg", size_hw, marks, id=record.ID))
    return entries


FORMAT = Format("CrowdHuman ODGT", lambda file: file.has("gtboxes"), _read)
