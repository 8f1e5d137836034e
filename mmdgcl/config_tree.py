"""Walking a config: nested dicts, lists and tuples whose dicts may name a part by `type`."""

from collections.abc import Iterator, Mapping
from typing import Any


def walk(node: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Yield `node` and every value below it with its keys, parents before their children."""
    yield path, node
    if isinstance(node, Mapping | list | tuple):
        children = node.items() if isinstance(node, Mapping) else enumerate(node)
        for name, child in list(children):
            yield from walk(child, (*path, str(name)))


def type_name(part: Mapping[str, Any]) -> str:
    """Return a part's `type`, given as a class or as text, without its scope; "" for none."""
    kind = part.get("type") or ""
    return getattr(kind, "__name__", str(kind)).rpartition(".")[2]


def parts(node: Any, *types: str) -> Iterator[dict[str, Any]]:
    """Yield every dict in a config, or those whose whole `type_name` is one of `types`.

    A dict may be changed in place when it is yielded.
    """
    for _, value in walk(node):
        if isinstance(value, dict) and (not types or type_name(value) in types):
            yield value


def pipeline_of(node: Any) -> Any:
    """Return the first pipeline in a loader's config, through domains and wrappers, or None."""
    return next((part["pipeline"] for part in parts(node) if part.get("pipeline")), None)
