"""`--ray` on a real cluster of two nodes, which reaches nothing beyond the loopback address."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pytest
from fixtures.media import picture, save_photo, save_video
from hypothesis import given, settings
from hypothesis import strategies as st

from mmdgcl.cli.main import main
from mmdgcl.inference.cluster import split
from mmdgcl.io.media.sources import find_sources
from mmdgcl.io.media.video import read_video

TWO_NODES = """
from ray.cluster_utils import Cluster
cluster = Cluster()
for _ in range(2):
    cluster.add_node(num_cpus=1, num_gpus=0, include_dashboard=False, node_ip_address="127.0.0.1")
print(cluster.address, flush=True)
input()
"""
COUNT = ["count", "archive", "--full-size", "--device", "cpu", "--json"]


def frames(count):
    """A square that moves over a scene, but stands still from the 50th frame to the 90th."""
    for index in range(count):
        image, at = picture(96, 256), 3 * (min(index, 50) + max(index - 90, 0)) % 240
        image[40:56, at : at + 16] = 0
        yield image


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ray")
    for seed in range(40):
        save_photo(folder / f"archive/a{seed}.png", picture(256, 256, seed))
    (folder / "archive/a7.png").write_text("no photo")
    keyframes = dict(prepare=lambda stream: setattr(stream, "gop_size", 7), rate=2)
    video = save_video(folder / "archive/b.mp4", list(frames(200)), **keyframes)
    stream = bytearray(save_video(folder / "c.ts", list(frames(100)), **keyframes).read_bytes())
    del stream[188 * 60 : 188 * 70]
    video.with_name("c.ts").write_bytes(stream)
    return folder


@pytest.fixture(scope="module")
def cluster():
    """The environment of a driver, and the processes of the two nodes."""
    pytest.importorskip("ray")
    # Short, since Ray's sockets go there.
    home = tempfile.mkdtemp()
    # Without this file the head asks the clouds' metadata servers where it runs.
    Path(home, "ray_bootstrap_config.yaml").write_text("{}")
    env = os.environ | {
        "HOME": home,
        "RAY_TMPDIR": home,
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # which keeps to the loopback address
    }
    pipes = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    with psutil.Popen([sys.executable, "-c", TWO_NODES], env=env, **pipes) as owner:
        try:
            address = owner.stdout.readline().strip()
            assert address.startswith("127.0.0.1:")
            yield env | {"RAY_ADDRESS": address}, owner
        finally:
            for process in (*owner.children(True), owner):
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            shutil.rmtree(home, ignore_errors=True)


def test_a_killed_worker_loses_and_doubles_no_row(desk, cluster, monkeypatch, capsys):
    monkeypatch.chdir(desk)
    assert main(COUNT) == 1
    alone, (env, owner) = capsys.readouterr(), cluster
    statuses = [json.loads(line)["status"] for line in alone.out.splitlines()]
    assert "frozen" in statuses and "a7.png" in alone.err and "damaged" in alone.err

    def named(word):
        found = []
        for process in owner.children(True):
            with suppress(psutil.NoSuchProcess):
                found += [process] * (word in " ".join(process.cmdline()[:1]))
        return found

    assert len(named("raylet/raylet")) == 2
    command = [sys.executable, "-m", "mmdgcl", *COUNT, "--ray"]
    with (desk / "err").open("w") as err:
        driver = subprocess.Popen(command, env=env, stdout=subprocess.PIPE, stderr=err, text=True)
    with driver:
        rows = [driver.stdout.readline()]
        assert rows[0], (desk / "err").read_text()
        # Its name says so while it works on a part.
        deadline = time.monotonic() + 60
        while not (busy := named("_Worker)).submit")):
            assert driver.poll() is None and time.monotonic() < deadline
        busy[0].kill()
        rows += driver.stdout
    assert driver.returncode == 1 and "".join(rows) == alone.out
    assert "died" in (desk / "err").read_text()
    for line in alone.err.splitlines():
        assert "error" not in line or line in (desk / "err").read_text()
    for raylet in named("raylet/raylet") + named("gcs_server"):
        assert all(each.laddr.ip.endswith("127.0.0.1") for each in raylet.net_connections())


def test_a_run_on_the_cluster_resumes_a_lone_one(cluster, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    command = [*COUNT, "--resume", "--density"]
    save_photo(tmp_path / "archive/b.png", picture(64, 64))
    (tmp_path / "archive/a.png").write_text("no photo")
    assert main(command) == 1
    capsys.readouterr()
    save_photo(tmp_path / "archive/a.png", picture(64, 64, 1))
    words = [sys.executable, "-m", "mmdgcl", *command, "--ray"]
    ended = subprocess.run(words, env=cluster[0], capture_output=True, text=True, check=True)
    assert "1 of 2 files were finished" in ended.stderr
    assert (tmp_path / "outputs/a.png.density.npy").exists()
    assert main(COUNT) == 0 and ended.stdout == capsys.readouterr().out


def test_without_a_cluster_none_is_started(desk):
    pytest.importorskip("ray")
    env = {k: v for k, v in os.environ.items() if k != "RAY_ADDRESS"} | {"RAY_TMPDIR": str(desk)}
    command = [sys.executable, "-m", "mmdgcl", *COUNT, "--ray"]
    ended = subprocess.run(command, env=env, cwd=desk, capture_output=True, text=True)
    assert ended.returncode == 1 and "ray start" in ended.stderr and not ended.stdout


def test_long_videos_are_split_by_time_unless_they_have_outputs(desk):
    sources = find_sources(desk / "archive")
    spans = [source.span for part in split(sources, 2, False) for _, source in part]
    assert spans[40:44] == [(0, 30), (30, 60), (60, np.inf), (0, 30)]
    parts = split(sources, 2, True)
    assert [len(part) for part in parts] == [5] * 8 + [1, 1]
    assert [position for part in parts for position, _ in part] == list(range(42))


@settings(max_examples=20)
@given(st.sampled_from([1, 7, 50, "0.3s", "7s", "45s"]), st.floats(1, 45), st.floats(1, 50))
def test_spans_of_a_video_hold_its_frames_once(desk, every, first, second):
    def read(span=None):
        found = read_video(desk / "archive/b.mp4", every, span)
        return [(frame.index, frame.time, int(frame.image.sum())) for frame in found]

    spans = (0, first), (first, first + second), (first + second, np.inf)
    assert [frame for span in spans for frame in read(span)] == read()
