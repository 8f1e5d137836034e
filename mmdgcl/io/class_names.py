"""The rule by which class names from different files and models are the same class."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

from mmdgcl.errors import InputError

PERSON = "person"
IGNORE_REGION = "ignore region"
_PEOPLE = {PERSON, "persons", "pedestrian", "pedestrians", "people", "human"}
_REGIONS = {"ignore", "ignored", "ignore regions", "ignored region", "ignored regions"}
# CityPersons' classes, in its files' spellings, that are neither pedestrians nor background.
_NEITHER = {
    IGNORE_REGION,
    *("rider", "sitting person", "other person", "person (other)", "people group", "person group"),
}
_MASK_WORD = re.compile(
    r"(?<![a-z])(?<!not.)(ignor(e|ing)|exclu(de|ding|sion)|unlabell?ed|don'?t.?c(are|ount))", re.I
)


def class_key(name: str) -> str:
    """Return what names of one class share. Case is dropped; words for people give `person`."""
    name = unicodedata.normalize("NFC", name)
    key = " ".join(name.replace("_", " ").replace("-", " ").casefold().split())
    return PERSON if key in _PEOPLE else IGNORE_REGION if key in _REGIONS else key


def is_person(name: str) -> bool:
    """Tell whether a class name is one of the words for people."""
    return class_key(name) == PERSON


def is_ignore_region(name: str) -> bool:
    """Tell whether a box of this class is neither a person nor background to a detector."""
    return class_key(name) in _NEITHER or is_mask(name)


@lru_cache(4096)
def is_mask(name: str) -> bool:
    """Tell whether a label, such as `exclude mirror`, marks an area to leave out."""
    return bool(_MASK_WORD.search(name))


def find_class(name: str, classes: Sequence[str]) -> int | None:
    """Return the index of the first of `classes` that is the same class as `name`."""
    key = class_key(name)
    return next((i for i, other in enumerate(classes) if class_key(other) == key), None)


def require_class(name: str, classes: Sequence[str], source: object, remedy: str) -> int:
    """Return `find_class(name, classes)`.

    Raises:
        InputError: There is none. The message names `source` and ends in `remedy`.
    """
    index = find_class(name, classes)
    if index is None:
        raise InputError(f"{source}: no class {name!r} among {list(classes)}; {remedy}.")
    return index
