"""The manual against the product: each command parses, and the quick ones run."""

import glob
import json
import re
import shlex
import shutil
from functools import cache
from importlib.metadata import requires
from itertools import count, pairwise
from pathlib import Path
from string import Template

import pytest
import torch
from fixtures.counting import ROOT, write_scene
from fixtures.detector import retinanet, write_domain
from fixtures.media import picture, save_photo, save_video
from markdown_it import MarkdownIt

from mmdgcl import __version__, apis, compat
from mmdgcl.checkpoint.description import build_described, describe
from mmdgcl.cli.main import COMMANDS, main, parse

PAGES = [
    path for where in ("", "docs/", "configs/*/") for path in sorted(ROOT.glob(f"{where}*.md"))
]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def commands(page):
    """Each `mmdgcl` command's arguments, and the file that its output goes to."""
    script = "".join(blocks(page, "bash")).replace("\\\n", " ")
    variables = dict(re.findall(r'^(\w+)="(.*)"$', script, re.M))
    for line in Template(script).safe_substitute(variables).splitlines():
        words = shlex.split(line, comments=True)
        if words and words[0].split("/")[-1] == "mmdgcl":
            end = next((i for i, word in enumerate(words) if word in (">", "|", "&&")), len(words))
            yield words[1:end], words[end + 1] if words[end : end + 1] == [">"] else None


@cache
def anchors_and_links(page):
    """The anchors that GitHub gives a page's headings, and the page's links within the project."""
    tokens, anchors = MarkdownIt("commonmark").enable("table").parse(page.read_text()), set()
    for opening, inline in pairwise(tokens):
        if opening.type == "heading_open":
            text = "".join(child.content for child in inline.children)
            slug = re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-")
            anchors.add(next(a for n in count() if (a := slug + f"-{n}" * (n > 0)) not in anchors))
    children = (child for token in tokens for child in token.children or ())
    targets = (child.attrs.get("href") or child.attrs.get("src") for child in children)
    return anchors, [target for target in targets if target and not target.startswith("http")]


@each_page
def test_links_and_their_anchors_exist(page):
    broken = []
    for target in anchors_and_links(page)[1]:
        name, _, anchor = target.partition("#")
        file = page.parent / name if name else page
        if not file.exists() or (anchor and anchor not in anchors_and_links(file)[0]):
            broken.append(target)
    assert not broken


def test_the_readme_links_every_page_and_the_manual_names_every_command():
    linked = {target.partition("#")[0] for target in anchors_and_links(ROOT / "README.md")[1]}
    assert {f"docs/{page.name}" for page in ROOT.glob("docs/*.md")} <= linked
    manual = "".join(page.read_text() for page in ROOT.glob("docs/*.md"))
    assert not [name for name in COMMANDS if f"mmdgcl {name}" not in manual]


def test_the_formats_page_lists_every_sample():
    listed = re.findall(r"`(\w+_v\d+\.\w+)`", (ROOT / "docs/formats.md").read_text())
    assert set(listed) == {path.name for path in ROOT.glob("tests/samples/*")}


def test_the_changelog_and_the_citation_have_this_version():
    assert re.search(r"^## (.*)", (ROOT / "CHANGELOG.md").read_text(), re.M)[1] == __version__
    assert f"\nversion: {__version__}\n" in (ROOT / "CITATION.cff").read_text()


@each_page
def test_commands_parse_and_their_configs_exist(page):
    for arguments, _ in commands(page):
        if "--help" not in arguments:
            args = parse(arguments)
            if "config" in args and re.fullmatch(r"\w+/\w+|configs/.*", args.config or ""):
                name = args.config.removeprefix("configs/")
                apis.load_config(name, args.cfg_options, check=arguments[0] != "sweep")


@pytest.fixture
def desk(tmp_path, monkeypatch):
    """The files that the examples name."""
    monkeypatch.chdir(write_domain(tmp_path, 250, images=1))
    (tmp_path / "images/train0.png").unlink()
    save_photo(tmp_path / "photo.jpg")
    save_photo(tmp_path / "photos/a.jpg")
    save_video(tmp_path / "clip.mp4", [picture(576, 768, seed) for seed in range(2)])
    for n in range(5):
        points = write_scene(tmp_path / f"my_photos/{n}.jpg", n, 5)
        (tmp_path / f"my_photos/{n}.txt").write_text("".join(f"{x} {y}\n" for x, y in points))
    shutil.copy(ROOT / "configs/own_data/example.py", "mine.py")
    shutil.copy(ROOT / "tests/samples/counter_v1.safetensors", "site.safetensors")
    save_photo(tmp_path / "site/north/a.jpg")
    Path("site/counts.csv").write_text("image,count\nnorth/a.jpg,3\n")
    view = {"size": [768, 576], "lines": {"door": [[384, 0], [384, 576]]}}
    cameras = {"clip": view, "north": view}
    Path("zones.json").write_text(json.dumps({"version": 2, "cameras": cameras}))
    compat.install()
    pipeline = apis.load_config("ewc/small").test_pipeline
    description = describe(retinanet(1), "mmdgcl", ["person"], pipeline)
    state = build_described(description, "a test").state_dict()
    torch.save({"state_dict": state, "meta": {"mmdgcl": description}}, "detector.pth")
    return tmp_path


@pytest.mark.parametrize(
    ("page", "quick"),
    [
        ("../README", {"count", "detect", "track", "frames"}),
        ("count", {"count"}),
        ("detect", {"detect", "evaluate"}),
        ("own-labels", {"check", "browse", "test"}),
        ("export", {"export"}),
        ("track", {"track"}),
        ("score", {"score"}),
        ("training", {"config"}),
        ("api", set()),
    ],
)
def test_the_quick_examples_run(desk, capsys, page, quick):
    page, ran = ROOT / f"docs/{page}.md", set()
    for arguments, output in commands(page):
        if arguments[0] in quick and not any("://" in word for word in arguments):
            assert main([x for word in arguments for x in glob.glob(word) or [word]]) == 0
            printed = capsys.readouterr().out
            if output:
                (desk / output).write_text(printed)
            ran.add(arguments[0])
    assert ran == quick
    for code in blocks(page, "python"):
        if re.match("import |from ", code):
            exec(code, {})


def test_the_install_beside_mmcv_brings_all_that_mmdetection_does_not():
    def names(requirements):
        return {
            re.match(r"[\w-]+", each)[0].lower() for each in requirements if "extra" not in each
        }

    declared = re.search(r"dependencies = \[(.*?)\]", (ROOT / "pyproject.toml").read_text(), re.S)
    (recipe,) = (block for block in blocks(ROOT / "docs/install.md", "bash") if "keep.txt" in block)
    lines = re.findall(r"-c keep.txt (.*)", recipe.replace("\\\n", ""))
    added = [word for line in lines for word in shlex.split(line, comments=True)]
    theirs = names(requires("mmdet")) | {"mmdet", "mmcv-lite", "torch", "torchvision"}
    assert names(re.findall('"(.+)"', declared[1])) <= names(added) | theirs
