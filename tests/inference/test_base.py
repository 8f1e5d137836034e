"""What every inferencer does, shown on a tiny counter."""

import io
import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from fixtures.counting import ROOT
from fixtures.media import picture, save_photo, save_video
from fixtures.zone import ZONES

from mmdgcl.apis import CountInferencer
from mmdgcl.cli.main import main
from mmdgcl.errors import InputError
from mmdgcl.io.zones import Zones

TINY = ROOT / "tests/samples/counter_v1.safetensors"


@pytest.fixture(scope="module")
def counter():
    return CountInferencer(TINY, "fp32", "cpu")


def test_bytes_and_open_files_count_as_their_paths_do(counter, tmp_path):
    photo = save_photo(tmp_path / "a.png", picture())
    clip = save_video(tmp_path / "a.mp4", [picture(seed=seed) for seed in range(3)])
    for path in (photo, clip):
        expected = [(result.count, result.frame) for result in counter(path)]
        with path.open("rb") as file:
            for given in (path.read_bytes(), file, io.BytesIO(path.read_bytes())):
                assert [(result.count, result.frame) for result in counter(given)] == expected
    with pytest.raises(InputError, match="bytes-0"):
        counter(b"not a photo")


@pytest.mark.parametrize("batch_size", [1, 4])
def test_a_generator_is_read_only_as_results_are_taken(batch_size):
    counter, made = CountInferencer(TINY, "fp32", "cpu"), []
    counter.batch_size = batch_size

    def endless():
        while True:
            made.append(None)
            yield picture(seed=len(made))

    results = counter.stream(endless())
    assert next(results).count != next(results).count
    assert len(made) == 2


def test_interleaved_streams_each_report_frozen(counter, tmp_path):
    clips = [
        save_video(tmp_path / f"{n}.mkv", [picture(seed=n)] * 12, "ffv1", rate=1) for n in (0, 1)
    ]
    pairs = zip(*(counter.stream(clip, "5s") for clip in clips), strict=True)
    assert [(a.status, b.status) for a, b in pairs] == [("ok",) * 2, ("ok",) * 2, ("frozen",) * 2]


def test_threads_share_one_inferencer():
    counter = CountInferencer(TINY, "fp32", "cpu", zones=ZONES)
    counter.batch_size = 2
    jobs = [[picture(32 * k, 48 * k, seed + k) for seed in range(3)] for k in (1, 2, 3, 2)] * 2

    def records(images):
        return [result.record() for result in counter(images, camera="north")]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(records, jobs)) == list(map(records, jobs))


def test_a_twin_has_its_own_zones_and_the_same_model(counter):
    twin = counter.with_zones(Zones(ZONES))
    assert twin.engine is counter.engine
    assert set(twin(picture(64, 96), camera="north")[0].zones) == {"bar", "door"}
    assert counter(picture(64, 96), camera="north")[0].zones == {}


def test_a_used_inferencer_pickles_and_follows_its_weights():
    counter = CountInferencer(size_range="full", zones=ZONES)
    image = picture(64, 96) // 2 + np.random.default_rng(0).integers(0, 128, (64, 96, 1), np.uint8)
    (before,) = counter(image, camera="north")
    copy = pickle.loads(pickle.dumps(counter))
    assert copy(image, camera="north")[0].record() == before.record()
    with torch.no_grad():
        for name, weight in counter.engine.model.named_parameters():
            if ".mlp." in name:
                weight.mul_(0.5)
    fresh = CountInferencer(size_range="full", zones=ZONES)
    fresh.engine.model.load_state_dict(counter.engine.model.state_dict())
    after = counter(image, camera="north")[0].count
    assert after == fresh(image, camera="north")[0].count != before.count


def test_the_command_prints_pythons_record(tmp_path, capsys):
    clip = save_video(tmp_path / "north.mp4", [picture(64, 96, seed) for seed in range(2)])
    options = ["--weights", TINY, "--zones", ZONES, "--out-dir", tmp_path, "--json", "--points"]
    assert main(["count", *map(str, [clip, *options, "--no-optimize"])]) == 0
    out, err = capsys.readouterr()
    results = CountInferencer(TINY, zones=ZONES, optimize=False)(clip)
    assert [*map(json.loads, out.splitlines())] == [one.record(points=True) for one in results]
    assert results[0].record()["view"] == "north"
    assert err.count(f"{clip}: zones of north ({ZONES})") == 1
