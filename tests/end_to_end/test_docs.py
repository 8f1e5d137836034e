"""The manual against the product: each command parses, and the quick ones run."""

import glob
import importlib
import inspect
import re
import shlex
import shutil
from importlib.metadata import requires

import pytest
import torch
from fixtures.counting import ROOT, write_scene
from fixtures.detector import retinanet, write_domain
from fixtures.media import picture, save_photo, save_video
from mmengine.registry import Registry

from mmdgcl import apis, compat, registry
from mmdgcl.checkpoint.description import build_described, describe
from mmdgcl.cli.main import main, parse

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("configs/*/*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def commands(page):
    """Each `mmdgcl` command's arguments, and the file that its output goes to."""
    for line in "".join(blocks(page, "bash")).replace("\\\n", " ").splitlines():
        words = shlex.split(line, comments=True)
        if words and words[0].split("/")[-1] == "mmdgcl":
            end = next((i for i, word in enumerate(words) if word in (">", "|", "&&")), len(words))
            yield words[1:end], words[end + 1] if words[end : end + 1] == [">"] else None


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_commands_parse_and_their_configs_and_links_exist(page):
    for arguments, _ in commands(page):
        if "--help" not in arguments:
            args = parse(arguments)
            if "config" in args and re.fullmatch(r"\w+/\w+|configs/.*", args.config or ""):
                name = args.config.removeprefix("configs/")
                apis.load_config(name, args.cfg_options, check=arguments[0] != "sweep")
    for target in re.findall(r"\]\((?!https?:)([^)#]+)[^)]*\)", page.read_text()):
        assert (page.parent / target).exists(), target


@pytest.fixture
def desk(tmp_path, monkeypatch):
    """The files that the examples name."""
    monkeypatch.chdir(write_domain(tmp_path, 250, images=1))
    (tmp_path / "images/train0.png").unlink()
    save_photo(tmp_path / "photo.jpg")
    save_photo(tmp_path / "photos/a.jpg")
    save_video(tmp_path / "clip.mp4", [picture(), picture(seed=1)])
    for n in range(5):
        points = write_scene(tmp_path / f"my_photos/{n}.jpg", n, 5)
        (tmp_path / f"my_photos/{n}.txt").write_text("".join(f"{x} {y}\n" for x, y in points))
    shutil.copy(ROOT / "configs/own_data/example.py", "mine.py")
    compat.install()
    pipeline = apis.load_config("ewc/small").test_pipeline
    description = describe(retinanet(1), "mmdgcl", ["person"], pipeline)
    state = build_described(description, "a test").state_dict()
    torch.save({"state_dict": state, "meta": {"mmdgcl": description}}, "detector.pth")
    return tmp_path


@pytest.mark.parametrize(
    ("page", "quick"),
    [
        ("../README", {"count", "frames"}),
        ("count", {"count"}),
        ("detect", {"detect", "evaluate"}),
        ("own-labels", {"check", "browse", "test"}),
        ("weights", {"export"}),
        ("api", set()),
    ],
)
def test_the_quick_examples_run(desk, capsys, page, quick):
    page, ran = ROOT / f"docs/{page}.md", set()
    for arguments, output in commands(page):
        if arguments[0] in quick:
            assert main([x for word in arguments for x in glob.glob(word) or [word]]) == 0
            printed = capsys.readouterr().out
            if output:
                (desk / output).write_text(printed)
            ran.add(arguments[0])
    assert ran == quick
    for code in blocks(page, "python"):
        if re.match("import |from ", code):
            exec(code, {})


def test_the_reference_has_each_registered_part_and_true_signatures():
    text = (ROOT / "docs/api.md").read_text()
    for each in vars(registry).values():
        if isinstance(each, Registry):
            each.import_from_location()
            ours = [k for k, v in each.module_dict.items() if v.__module__.startswith("mmdgcl.")]
            assert not [name for name in ours if f"`{name}`" not in text]
    listed = dict(re.findall(r"^\| `((?!inferencer|counter\.)[\w.]+)\((.*?)\)` \|", text, re.M))
    assert set(apis.__all__) <= listed.keys()
    for name, arguments in listed.items():
        module, _, function = f"mmdgcl.apis.{name}".rpartition(".")
        real = list(
            inspect.signature(getattr(importlib.import_module(module), function)).parameters
        )
        assert arguments.split(", ") == real[: arguments.count(",") + 1], name


def test_the_install_beside_mmcv_brings_all_that_mmdetection_does_not():
    def names(requirements):
        return {
            re.match(r"[\w-]+", each)[0].lower() for each in requirements if "extra" not in each
        }

    declared = re.search(r"dependencies = \[(.*?)\]", (ROOT / "pyproject.toml").read_text(), re.S)
    (recipe,) = (block for block in blocks(ROOT / "docs/install.md", "bash") if "keep.txt" in block)
    added = shlex.split(re.search(r"-c keep.txt (.*?[^\\])\n", recipe, re.S)[1].replace("\\\n", ""))
    theirs = names(requires("mmdet")) | {"mmdet", "mmcv-lite", "torch", "torchvision"}
    assert names(re.findall('"(.+)"', declared[1])) <= names(added) | theirs
