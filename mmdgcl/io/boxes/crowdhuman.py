"""CrowdHuman's `.odgt` labels: full-body boxes, with visibility from the visible ones."""

from pathlib import Path

import numpy as np
from msgspec import Struct

from mmdgcl.io.boxes import Box, ImageId, Truth, box_array, checked, owners, visible_share
from mmdgcl.io.class_names import is_person
from mmdgcl.io.typed_json import Pixels, decode_records, read_text


class _Extra(Struct, gc=False, frozen=True):
    ignore: int | bool = 0


class _Box(Struct, gc=False):
    tag: str
    fbox: Box
    vbox: Box | None = None
    extra: _Extra = _Extra()


class _Record(Struct, gc=False):
    ID: ImageId
    gtboxes: list[_Box]
    height: Pixels = 0
    width: Pixels = 0


def read_odgt(path: Path) -> Truth:
    expected = "CrowdHuman labels: on each line an object with `ID` and `gtboxes`"
    records = decode_records(read_text(path), _Record, path, expected)
    boxes = [box for record in records for box in record.gtboxes]
    other_tags = {tag for tag in {box.tag for box in boxes} if not is_person(tag)}
    xywh = box_array([box.fbox for box in boxes])
    truth = Truth(
        ids=[record.ID for record in records],
        names=[f"{record.ID}.jpg" for record in records],
        sizes_hw=np.array([(record.height, record.width) for record in records], np.intp),
        image=owners(len(record.gtboxes) for record in records),
        xywh=xywh,
        ignore=np.array([box.tag in other_tags or box.extra.ignore != 0 for box in boxes], bool),
        height=xywh[:, 3],
        visibility=visible_share(xywh, box_array([box.vbox or box.fbox for box in boxes])),
        label=np.zeros(len(boxes), np.intp),
    )
    return checked(truth, path)
