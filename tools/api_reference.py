"""Write docs/api.md and docs/registry.md from the docstrings: `python tools/api_reference.py`."""

import ast
import dataclasses
import inspect
import pkgutil
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mmengine.registry import Registry

from mmdgcl import compat, registry

DOCS = Path(__file__).resolve().parents[1] / "docs"
MARK = "<!-- tools/api_reference.py writes the rest of this page from the docstrings. -->"

# Each entry is a name below `mmdgcl`, and then its public methods. A class's properties are always
# listed. `~` marks a class that users get but never import, whose module is therefore not shown.
API = {
    "Inference": [
        "apis.CountInferencer",
        "apis.DetectInferencer",
        "apis.TrackInferencer watch",
        "~inference.base.MediaInferencer __call__ stream watch",
        "apis.load_model",
        "accel.optimize",
        "apis.export.export",
    ],
    "Inference results": [
        "~inference.results.Result",
        "~inference.count.CountResult record draw",
        "~inference.detect.DetectResult above record draw",
        "~inference.track.TrackResult record draw",
        "~inference.results.CameraResult record",
        "~structures.zone_masks.ZoneCount",
        "~inference.tracking.Crossing",
        "~inference.tracking.Visit",
    ],
    "Evaluation": [
        "apis.score_counter",
        "~apis.score.CounterReport",
        "~evaluation.reports.CountScores record",
        "apis.evaluate_files",
        "functional.detection_scores.score_detections",
        "io.boxes.Truth people",
        "io.boxes.Detections",
        "~functional.detection_scores.Scores difference",
    ],
    "Training and testing": [
        "apis.load_config",
        "apis.runs.train",
        "apis.runs.test",
        "apis.build_runner",
        "apis.browse.browse",
        "register_all_modules",
    ],
    "Fine-tuning on a site": [
        "apis.finetune_counter",
        "apis.finetune_detector",
        "~experiments.site.report.FineTuneResult",
        "~experiments.site.report.CameraScore",
    ],
    "Continual learning": [
        "apis.run_continual",
        "~experiments.continual.result.ContinualResult values effect estimates at_equal_gain",
        "~experiments.tables.Estimate",
        "apis.continual_search.search",
        "~apis.continual_search.SearchResult",
        "apis.continual_stages.save_snapshot",
        "continual.snapshot.Snapshot load save",
        "engine.hooks.fine_tune.FineTuneHook old_weights old_model",
    ],
    "Sweeps": [
        "apis.sweep.run_sweep",
        "apis.sweep.Sweep load",
        "~experiments.sweep.report.SweepResult difference table",
    ],
    "Errors": ["errors.InputError", "io.media.video.DamagedVideoError"],
}
REGISTRIES = {
    "MODELS": "Models and losses",
    "DATASETS": "Data sets",
    "TRANSFORMS": "Transforms",
    "HOOKS": "Hooks",
    "METRICS": "Metrics",
}
_HEADS = "Args|Attributes|Returns|Yields|Raises|Example"


@dataclasses.dataclass
class Entry:
    """One public class, function, method or property, under the name that users write."""

    name: str
    value: Any
    members: list["Entry"] = dataclasses.field(default_factory=list)

    def __post_init__(self) -> None:
        is_class = inspect.isclass(self.value)
        owners = [c for c in self.value.__mro__ if _is_ours(c)] if is_class else [self.value]
        self.text, self.sections = _parse(self.value)
        if not is_class:
            functions = [self.value.fget if isinstance(self.value, property) else self.value]
        else:
            functions = [vars(owner)["__init__"] for owner in owners if "__init__" in vars(owner)]
        # A dataclass's `__init__` has no source; its fields are documented as attributes.
        is_data = dataclasses.is_dataclass(self.value)
        self.nodes = [] if is_data else [_source(function) for function in functions]
        self.arguments: dict[str, str] = {}
        for owner in owners:  # A subclass inherits its bases' `Args` and `Raises`.
            sections = _parse(owner)[1]
            for name, meaning in _items(sections.get("Args", "")):
                self.arguments.setdefault(name.lstrip("*"), meaning)
            if "Raises" in sections:
                self.sections.setdefault("Raises", sections["Raises"])

    def parameters(self) -> list[str]:
        """Return the named parameters, with those that `**kwargs` hands on to a base class."""
        found: list[str] = []
        for node in self.nodes:
            found += [each.arg for each in (*node.args.args, *node.args.kwonlyargs)]
            if not node.args.kwarg or node.args.kwarg.arg != "kwargs":
                break
        return [name for name in dict.fromkeys(found) if name not in ("self", "cls")]

    def gaps(self) -> Iterator[str]:
        """Yield what the docstring lacks."""
        if not re.match(r"[A-Z0-9`].*\.$", self.text.partition("\n")[0]):
            yield "a first line that is a sentence"
        yield from (f"Args: {name}" for name in self.parameters() if name not in self.arguments)
        if dataclasses.is_dataclass(self.value):
            listed = dict(_items(self.sections.get("Attributes", "")))
            own = vars(self.value).get("__annotations__", {})
            for field in dataclasses.fields(self.value):
                if field.name in own and field.repr and field.name not in listed:
                    yield f"Attributes: {field.name}"
        if self.nodes and not isinstance(self.value, property):
            node = self.nodes[0]
            gives = node.returns is not None and ast.unparse(node.returns) != "None"
            if gives and not {"Returns", "Yields"} & self.sections.keys():
                yield "Returns"
            raises = any(isinstance(each, ast.Raise) for each in ast.walk(node))
            if raises and "Raises" not in self.sections:
                yield "Raises"

    def markdown(self) -> Iterator[str]:
        """Yield the entry's paragraphs."""
        yield f"### {self.name.rpartition('.')[2]}"
        if self.nodes and not inspect.isabstract(self.value):
            yield self._signature()
        elif "." in self.name:
            yield f"```python\n{self.name}\n```"
        yield from self._body()
        for member in self.members:
            if not isinstance(member.value, property):
                yield f"#### {member.name}".replace("__call__", "`__call__`")
                yield member._signature()
                yield from member._body()

    def _signature(self) -> str:
        bare = ast.parse(ast.unparse(self.nodes[0])).body[0].args
        bare.args = [each for each in bare.args if each.arg not in ("self", "cls")]
        for each in ast.walk(bare):
            if isinstance(each, ast.arg):
                each.annotation = None
        call = f"{self.name}({ast.unparse(bare)})"
        lines = textwrap.fill(call, 96, subsequent_indent="    ", break_on_hyphens=False)
        return f"```text\n{lines}\n```"

    def _body(self) -> Iterator[str]:
        yield self.text
        own = [name.lstrip("*") for name, _ in _items(self.sections.get("Args", ""))]
        if names := dict.fromkeys([*self.parameters(), *own]):
            yield "**Args**"
            yield "\n".join(f"- `{name}`: {self.arguments.get(name, '')}" for name in names)
        attributes = _items(self.sections.get("Attributes", ""))
        attributes += [
            (member.name.rpartition(".")[2], " ".join(member.text.split()))
            for member in self.members
            if isinstance(member.value, property)
        ]
        if attributes:
            yield from ("**Attributes**", "\n".join(f"- `{k}`: {v}" for k, v in attributes))
        for head in ("Returns", "Yields", "Raises"):
            if body := " ".join(self.sections.get(head, "").split()):
                yield f"**{head}** " + re.sub(r"(\w+Error):", r"`\1`:", body)
        if example := self.sections.get("Example"):
            yield f"```pycon\n{example}\n```"


def _is_ours(value: Any) -> bool:
    return value.__module__.startswith("mmdgcl.")


def _source(function: Any) -> Any:
    return ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]


def _parse(value: Any) -> tuple[str, dict[str, str]]:
    """Split a Google-style docstring into its text and its sections. None is inherited."""
    text, *rest = re.split(rf"^({_HEADS}):\n", inspect.cleandoc(value.__doc__ or ""), flags=re.M)
    bodies = (textwrap.dedent(body).strip() for body in rest[1::2])
    return text.strip(), dict(zip(rest[::2], bodies, strict=True))


def _items(section: str) -> list[tuple[str, str]]:
    found = re.findall(r"^([*\w]+): (.*?)(?=^\S|\Z)", section, re.M | re.S)
    return [(name, " ".join(meaning.split())) for name, meaning in found]


def _entry(line: str) -> Entry:
    path, *methods = line.split()
    full = f"mmdgcl.{path.lstrip('~')}"
    module, _, short = full.rpartition(".")
    value = pkgutil.resolve_name(f"{module}:{short}")
    entry = Entry(short if path[0] == "~" else full, value)
    for name, member in vars(value).items() if inspect.isclass(value) else ():
        function = getattr(member, "fget", None) or getattr(member, "func", None)
        if function and name[0] != "_":
            entry.members.append(Entry(f"{short}.{name}", property(function)))
    entry.members += [Entry(f"{short}.{name}", getattr(value, name)) for name in methods]
    return entry


def pages() -> dict[Path, dict[str, list[Entry]]]:
    """Return each page's entries, by section."""
    compat.install()
    parts: dict[str, list[Entry]] = {title: [] for title in (*REGISTRIES.values(), "Engine")}
    registries = {name: each for name, each in vars(registry).items() if isinstance(each, Registry)}
    for path in sorted(DOCS.parent.glob("mmdgcl/**/*.py")):
        if ".register_module(" in path.read_text():
            pkgutil.resolve_name(".".join(path.relative_to(DOCS.parent).with_suffix("").parts))
    for kind, each in registries.items():
        ours = [Entry(name, value) for name, value in each.module_dict.items() if _is_ours(value)]
        parts[REGISTRIES.get(kind, "Engine")] += sorted(ours, key=lambda entry: entry.name)
    api = {title: list(map(_entry, lines)) for title, lines in API.items()}
    return {DOCS / "api.md": api, DOCS / "registry.md": parts}


def render(page: Path, sections: dict[str, list[Entry]]) -> str:
    """Return a page's text: its own introduction, an index, and the entries."""
    index = ["| Section | Names |", "|---|---|"]
    paragraphs = []
    for title, entries in sections.items():
        names = (entry.name.rpartition(".")[2] for entry in entries)
        index.append(f"| {title} | {', '.join(f'[{n}](#{n.lower()})' for n in names)} |")
        paragraphs += [f"## {title}", *(text for entry in entries for text in entry.markdown())]
    head = page.read_text().partition(MARK)[0]
    return head + "\n\n".join([MARK, "\n".join(index), *paragraphs]) + "\n"


if __name__ == "__main__":
    for page, sections in pages().items():
        page.write_text(render(page, sections))
