"""What a mistyped name may have been meant as."""

import difflib
from collections.abc import Iterable


def nearest(name: str, known: Iterable[object], cutoff: float = 0.6) -> str | None:
    """Return the most similar of `known`, whatever its letter case."""
    names = {str(each).casefold(): str(each) for each in known}
    found = difflib.get_close_matches(name.casefold(), names, n=1, cutoff=cutoff)
    return names[found[0]] if found else None


def suggest(name: str, known: Iterable[object], prefix: str = "") -> str:
    """Return a sentence that suggests the nearest of `known`, or else lists them all."""
    names = sorted(map(str, known))
    near = nearest(name, names)
    return f"Did you mean {prefix}{near}?" if near else f"Choose from {', '.join(names)}."
