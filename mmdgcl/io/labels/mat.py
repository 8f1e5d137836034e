"""Head points in MATLAB files: one image's, or those of all frames in Mall's `mall_gt.mat`."""

from mmdgcl.io.labels.document import Document, Format
from mmdgcl.io.labels.marks import ImageLabels, Mark
from mmdgcl.io.matlab import find_points


def _read(file: Document) -> list[ImageLabels]:
    frames = file.variables.get("frame")
    images: dict[str | None, dict] = {None: file.variables}
    if frames is not None and frames.dtype == object and "count" in file.variables:
        images = {f"seq_{n:06}.jpg": {"frame": cell} for n, cell in enumerate(frames.flat, 1)}
    entries = []
    for name, variables in images.items():
        marks = [Mark(head=(x, y)) for x, y in find_points(variables, file.path).tolist()]
        entries.append(ImageLabels(file.path, name, None, marks, "assumed"))
    return entries


FORMAT = Format("MATLAB points", lambda file: file.kind == "mat", _read)
