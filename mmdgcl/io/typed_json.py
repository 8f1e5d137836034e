"""Text and JSON files, checked against a schema as they are parsed."""

import re
from pathlib import Path
from typing import Annotated, TypeVar

import msgspec

from mmdgcl.errors import InputError

T = TypeVar("T")
# COCO's instances_train2017.json, the largest file in common use, has 0.45 GB.
MAX_FILE_BYTES = 2 * 2**30
Pixels = Annotated[int, msgspec.Meta(ge=0, le=10**7)]


def check_size(path: Path) -> None:
    """Raise `InputError` if a file is larger than labels may be."""
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path}: larger than {MAX_FILE_BYTES / 2**30:g} GiB; split it.")


def read_text(path: Path) -> str:
    """Read a UTF-8 file.

    Raises:
        InputError: It is too large, or not UTF-8.
    """
    check_size(path)
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text; if it is text, save it as UTF-8.") from None


def decode(text: str, schema: type[T], source: object, expected: str) -> T:
    """Parse one JSON value. Numbers in quotes pass as numbers."""
    try:
        return msgspec.json.decode(text, type=schema, strict=False)
    except (msgspec.DecodeError, RecursionError) as error:
        cause = " ".join(str(error).split())
        if "invalid character" in cause and (
            found := re.search(r"[\[,:]\s*(NaN|-?Infinity)\s*[,\]}]", text)
        ):
            cause = f"holds {found[1]} where a finite number belongs"
        raise InputError(f"{source}: {cause}; expected {expected}.") from None


def decode_records(text: str, schema: type[T], path: Path, expected: str) -> list[T]:
    """Parse objects that stand one to a line, or in one list."""
    if re.match(r"\s*\[", text):
        return decode(text, list[schema], path, expected)  # type: ignore[valid-type]
    return [
        decode(line, schema, f"{path}, line {number}", expected)
        for number, line in enumerate(text.split("\n"), 1)
        if line and not line.isspace()
    ]
