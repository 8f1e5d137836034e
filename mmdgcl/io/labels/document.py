"""A label file, parsed just far enough for its format to be recognised."""

import codecs
from collections.abc import Callable, Collection
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, TypeVar
from xml.etree.ElementTree import Element, ParseError

from defusedxml import ElementTree
from msgspec import Raw

from mmdgcl.errors import InputError
from mmdgcl.io.labels.marks import ImageLabels
from mmdgcl.io.labels.meaning import Meaning
from mmdgcl.io.matlab import read_variables
from mmdgcl.io.typed_json import check_size, decode, decode_records, read_text

T = TypeVar("T")
TEXT_SUFFIXES = (".csv", ".tsv", ".txt")
_JSON_SUFFIXES = (".json", ".odgt", ".jsonl", ".ndjson", ".manifest")
LABEL_SUFFIXES = (*TEXT_SUFFIXES, *_JSON_SUFFIXES, ".xml", ".mat")


class NotLabelsError(InputError):
    """A file holds no labels at all, as a read-me or a detector's results do."""


class Document:
    """A file's content. Of `keys`, `root`, `variables` and `lines`, those of other kinds are empty.

    Args:
        meaning: What the user stated about the labels.
        cache: Shared by the files of one folder, for what readers find beside them.

    Attributes:
        kind: `json`, `xml`, `mat` or `text`.
        first: The JSON object, or the first of a list or of several lines, with unparsed values.
        is_list: The JSON is a list, or has an object on each line.
        root: The XML's root.
        variables: The MATLAB file's variables.

    Raises:
        InputError: The file is damaged.
    """

    def __init__(self, path: Path, meaning: Meaning, cache: dict[Any, Any]) -> None:
        self.path, self.meaning, self.cache = path, meaning, cache
        self.first: dict[str, Raw] = {}
        self.is_list, self.root, self.variables = False, Element(""), {}
        check_size(path)
        with open(path, "rb") as file:
            start = file.read(4096).removeprefix(codecs.BOM_UTF8).lstrip()
        suffix = path.suffix.lower()
        if suffix == ".mat" or start.startswith(b"MATLAB 5"):
            self.kind, self.variables = "mat", read_variables(path)
        elif start.startswith((b"<", b"{", b"[")) or suffix in (*_JSON_SUFFIXES, ".xml"):
            is_xml = start.startswith(b"<") or (suffix == ".xml" and start[:1] not in (b"{", b"["))
            try:
                self.kind = self._parse_xml() if is_xml else self._parse_json()
            except InputError:
                if suffix not in TEXT_SUFFIXES:
                    raise
                self.kind = "text"  # A table's title may start with a bracket.
        else:
            self.kind = "text"

    @cached_property
    def text(self) -> str:
        """The whole file."""
        return read_text(self.path)

    @cached_property
    def lines(self) -> list[str]:
        """The first lines of plain text that are neither blank nor comments."""
        lines = self.text[:20_000].split("\n") if self.kind == "text" else []
        return [line.strip() for line in lines if line.strip()[:1] not in ("", "#")][:20]

    def has(self, *keys: str) -> bool:
        """Tell whether the (first) JSON object has all these keys."""
        return all(key in self.first for key in keys)

    def decode(self, schema: type[T], expected: str) -> T:
        """Return the JSON as `schema`."""
        return decode(self.text, schema, self.path, expected)

    def records(self, schema: type[T], expected: str) -> list[T]:
        """Return the JSON's objects as `schema`, be they a list, one a line, or just one."""
        if self.is_list:
            return decode_records(self.text, schema, self.path, expected)
        return [self.decode(schema, expected)]

    def _parse_xml(self) -> str:
        try:
            self.root = ElementTree.parse(self.path).getroot()  # type: ignore[assignment]
        except (ParseError, ValueError, LookupError) as error:
            raise InputError(
                f"{self.path}: not whole, plain XML ({error}); export it again."
            ) from None
        return "xml"

    def _parse_json(self) -> str:
        schema: Any = dict[str, Raw] | list[Raw]
        expected = "a whole JSON file of labels"
        try:
            value = self.decode(schema, expected)
        except InputError as error:
            if "trailing characters" not in str(error):
                raise
            value = decode_records(self.text, Raw, self.path, expected)
        self.is_list = isinstance(value, list)
        if not self.is_list:
            self.first = value
        elif value and bytes(value[0]).startswith(b"{"):
            self.first = decode(bytes(value[0]).decode(), dict[str, Raw], self.path, expected)
        return "json"


class Format(NamedTuple):
    """A row of the table of formats."""

    name: str
    recognises: Callable[[Document], bool]
    read: Callable[[Document], list[ImageLabels]]


def keys_of(value: Raw) -> Collection[str]:
    """Return the keys of an unparsed JSON value; none if it is no object."""
    text = bytes(value).decode()
    return decode(text, dict[str, Raw], "", "") if text.startswith("{") else ()
