"""Opening weights runs no code, and never half succeeds."""

import copy
import pickle
import random
import tarfile
from collections import Counter

import numpy as np
import pytest
import torch
from fixtures.counting import ROOT, Touch, tiny_config, tiny_counter, write_shanghaitech
from mmcv.transforms import RandomResize
from mmengine.config import ConfigDict
from mmengine.logging import HistoryBuffer
from mmengine.runner import CheckpointLoader

from mmdgcl.checkpoint import reading
from mmdgcl.checkpoint.description import building, describe
from mmdgcl.checkpoint.models import load_model
from mmdgcl.checkpoint.reading import read_checkpoint
from mmdgcl.cli.main import main
from mmdgcl.continual.snapshot import Snapshot
from mmdgcl.errors import InputError
from mmdgcl.inference.counting_engine import CountingEngine


@pytest.fixture
def checkpoint():
    description = describe(tiny_config("data", "unused").model)
    return {"state_dict": tiny_counter().state_dict(), "meta": {"mmdgcl": description}}


def opened(checkpoint, folder, **options):
    torch.save(checkpoint, folder / "weights.pth", **options)
    return load_model(folder / "weights.pth")[0]


def test_a_checkpoint_rebuilds_its_model(checkpoint, tmp_path):
    model = opened(checkpoint, tmp_path)
    assert model.data_preprocessor.size_range == (32, 128)
    torch.testing.assert_close(model.state_dict(), checkpoint["state_dict"])


@pytest.fixture(params=["with its allow-list", "as before 2.4"])
def any_torch(request, monkeypatch):
    if request.param == "as before 2.4":
        monkeypatch.delattr(torch.serialization, "add_safe_globals", raising=False)


def test_arrays_of_objects_are_refused(checkpoint, tmp_path, any_torch):
    with pytest.raises(InputError, match="could run code"):
        opened(checkpoint | {"extra": np.array([None])}, tmp_path)


@pytest.mark.parametrize("zipped", [True, False])
def test_a_pickle_is_not_run(checkpoint, tmp_path, any_torch, zipped):
    with pytest.raises(InputError, match="could run code"):
        payload = checkpoint | {"extra": Touch(tmp_path / "ran")}
        opened(payload, tmp_path, _use_new_zipfile_serialization=zipped)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("part", "value"),
    [
        ("neck", {"type": "os.system", "command": "touch ran"}),
        ("memory", {"type": "AttentionMemory", "loss_consistency": {"type": "os.mkdir"}}),
        ("data_preprocessor", {"type": "builtins.open", "file": "ran", "mode": "w"}),
        ("neck", {"type": "MPCountDecoder", "_scope_": "this"}),
        ("backbone", {"type": "VGG16BN", "init_cfg": {"type": "Pretrained", "checkpoint": "x"}}),
        ("backbone", {"type": "TimmBackbone", "name": "hf-hub:someone/model"}),
        ("backbone", {"type": "TimmBackbone", "name": "resnet18", "options": {"pretrained": True}}),
        ("tile", "__import__('os').mkdir('ran')"),
    ],
)
def test_a_description_reaches_nothing_outside(checkpoint, tmp_path, monkeypatch, part, value):
    monkeypatch.chdir(tmp_path)
    checkpoint["meta"]["mmdgcl"]["model"][part] = value
    with pytest.raises(InputError, match=r"weights\.pth was not opened"):
        opened(checkpoint, tmp_path)
    assert not (tmp_path / "ran").exists()


def test_no_command_runs_a_pickle_or_a_description(checkpoint, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_shanghaitech(tmp_path, "test", 1)
    tiny_config(tmp_path, tmp_path).dump("tiny.py")
    torch.save(checkpoint | {"extra": Touch("ran")}, "pickle.pth")
    checkpoint["meta"]["mmdgcl"]["model"]["neck"] = {"type": "os.mkdir", "path": "ran"}
    torch.save(checkpoint, "described.pth")
    photo = "ShanghaiTech/part_A/test_data/images/IMG_1.jpg"
    for command, cause in {
        "test tiny.py pickle.pth": "could run code",
        f"count {photo} --weights pickle.pth": "could run code",
        f"detect {photo} --weights pickle.pth": "could run code",
        f"count {photo} --weights described.pth": "not a registered part",
        "export a.safetensors --weights described.pth": "not a registered part",
    }.items():
        assert main(command.split()) == 1 and cause in capsys.readouterr().err
    with pytest.raises(InputError, match="not a whole snapshot"):
        Snapshot.load("pickle.pth")
    # What an `init_cfg` calls.
    with reading.guarding_mmengine(), pytest.raises(InputError, match="could run code"):
        CheckpointLoader.load_checkpoint("pickle.pth")
    assert not (tmp_path / "ran").exists()
    torch.load("pickle.pth", weights_only=False)
    assert (tmp_path / "ran").exists()


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_the_formats_that_old_torch_opens_unchecked_are_refused(tmp_path):
    torch.jit.trace(torch.nn.ReLU(), torch.ones(1)).save(str(tmp_path / "script.pth"))
    with tarfile.open(tmp_path / "tar.pth", "w") as archive:
        archive.add(tmp_path / "script.pth", "pickle")
    for name in ("script.pth", "tar.pth"):
        with pytest.raises(InputError, match="could run code"):
            read_checkpoint(tmp_path / name)


def test_a_name_that_a_part_looks_up_is_not_imported(tmp_path, monkeypatch):
    (tmp_path / "beside_the_weights.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(InputError, match="cannot be built"), building({"scope": "mmdet"}, "a.pth"):
        RandomResize((8, 8), (1, 2), resize_type="beside_the_weights")
    assert not (tmp_path / "ran").exists()


def test_a_description_without_end_is_refused(checkpoint, tmp_path):
    model = checkpoint["meta"]["mmdgcl"]["model"]
    model["tile"] = [model, model]
    with pytest.raises(InputError, match="larger than any"):
        opened(checkpoint, tmp_path)


def test_a_description_with_any_one_odd_value_opens_or_is_refused(checkpoint, tmp_path):
    def places(node):
        for key in node if isinstance(node, dict) else ():
            yield node, key
            yield from places(node[key])

    rng, refused = random.Random(0), 0
    for node, key in list(places(checkpoint["meta"])):
        kept, node[key] = node[key], rng.choice([None, -1, 0, 0.5, "x", [], [[1]], {}, {"a": 1}])
        try:
            opened(checkpoint, tmp_path)
        except InputError as error:
            refused += 1
            assert "weights.pth" in str(error)
        node[key] = kept
    assert refused > 10


def test_a_later_version_is_refused(checkpoint, tmp_path):
    checkpoint["meta"]["mmdgcl"]["version"] = 99
    with pytest.raises(InputError, match="Upgrade"):
        opened(checkpoint, tmp_path)


@pytest.mark.parametrize("fault", ["missing", "unexpected", "of another shape"])
def test_keys_that_do_not_fit_are_an_error(checkpoint, tmp_path, fault):
    state = checkpoint["state_dict"]
    if fault == "missing":
        del state["memory.bank"]
    else:
        state["extra" if fault == "unexpected" else "memory.bank"] = torch.zeros(1)
    with pytest.raises(InputError, match=f"1 {fault}"):
        opened(checkpoint, tmp_path)


@pytest.mark.parametrize("name", ["cut.pth", "cut.safetensors"])
@pytest.mark.parametrize("kept", [0, 3, 2000])
def test_a_file_cut_short_is_named(tmp_path, name, kept):
    whole = next((ROOT / "tests/samples").glob(f"counter_v1.{name.split('.')[1]}"))
    (tmp_path / name).write_bytes(whole.read_bytes()[:kept])
    with pytest.raises(InputError, match=name):
        load_model(tmp_path / name)


def test_an_mmdetection_checkpoint_opens(tmp_path, any_torch):
    methods = copy.copy(HistoryBuffer._statistics_methods)
    hub = {"log_scalars": {"loss": HistoryBuffer([1.0], [1])}, "best": np.float64(0.5)}
    hub |= {"empty": np.array([]), "settings": ConfigDict(a=1), "milestones": Counter([8, 11])}
    meta = {"palette": np.eye(2), "config": "print('ran')"}
    torch.save(
        {"state_dict": {"module.w": torch.ones(1)}, "meta": meta, "hub": hub}, tmp_path / "a"
    )
    loaded = read_checkpoint(tmp_path / "a")
    assert list(loaded["state_dict"]) == ["w"] and list(loaded["meta"]) == ["palette"]
    assert loaded["hub"]["best"] == 0.5 and loaded["meta"]["palette"].trace() == 2
    # MMEngine pickles the data set's description again when it resumes.
    assert pickle.loads(pickle.dumps(loaded["meta"]))["palette"].trace() == 2
    assert methods.items() <= HistoryBuffer._statistics_methods.items()
    assert HistoryBuffer([1.0, 3.0], [1, 1]).statistics("mean") == 2


@pytest.mark.parametrize("name", ["counter_v1.pth", "counter_v1.safetensors"])
def test_stored_formats_still_open(name):
    image = (np.arange(48 * 64 * 3) % 251).astype(np.uint8).reshape(48, 64, 3)
    count = CountingEngine(ROOT / "tests/samples" / name, "fp32")(image).count
    # What the release that wrote the files counted.
    assert count == pytest.approx(1.764444, rel=1e-4)
