"""`--ray` on a real cluster of two nodes, which reaches nothing beyond the loopback address."""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
from fixtures.media import picture, save_photo, save_video
from hypothesis import given
from hypothesis import strategies as st

from mmdgcl.cli.main import main
from mmdgcl.inference.cluster import split
from mmdgcl.io.media.sources import find_sources
from mmdgcl.io.media.video import read_video

RAY = str(Path(sys.executable).with_name("ray"))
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
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    env = os.environ | {
        "HOME": home,
        "RAY_ADDRESS": f"127.0.0.1:{port}",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # which keeps to the loopback address
    }
    common = ["--node-ip-address=127.0.0.1", "--num-cpus=1", "--num-gpus=0", "--block"]
    common += ["--object-store-memory=200000000", "--disable-usage-stats"]
    head = ["--head", f"--port={port}", "--include-dashboard=false", f"--temp-dir={home}"]
    nodes = []
    try:
        for role in (head, [f"--address={env['RAY_ADDRESS']}"]):
            log = Path(home, f"{len(nodes)}.log")
            with log.open("w") as file:
                command = [RAY, "start", *role, *common]
                quiet = env | {"PYTHONUNBUFFERED": "1"}
                nodes.append(psutil.Popen(command, env=quiet, stdout=file, stderr=file))
            deadline = time.monotonic() + 120
            while "runtime started" not in log.read_text():
                assert nodes[-1].poll() is None and time.monotonic() < deadline, log.read_text()
                time.sleep(0.1)
        yield env, nodes
    finally:
        for process in [each for node in nodes for each in (*node.children(True), node)]:
            process.is_running() and process.kill()
        shutil.rmtree(home, ignore_errors=True)


def test_a_killed_worker_loses_and_doubles_no_row(desk, cluster, monkeypatch, capsys):
    monkeypatch.chdir(desk)
    assert main(COUNT) == 1
    alone, (env, nodes) = capsys.readouterr(), cluster
    statuses = [json.loads(line)["status"] for line in alone.out.splitlines()]
    assert "frozen" in statuses and "a7.png" in alone.err and "damaged" in alone.err

    def workers(node):
        return [each for each in node.children(True) if "_Worker" in " ".join(each.cmdline())]

    command = [sys.executable, "-m", "mmdgcl", *COUNT, "--ray"]
    with (desk / "err").open("w") as err:
        driver = subprocess.Popen(command, env=env, stdout=subprocess.PIPE, stderr=err, text=True)
    with driver:
        rows = [driver.stdout.readline()]
        assert rows[0], (desk / "err").read_text()
        (victim,) = workers(nodes[0]) or workers(nodes[1])
        victim.kill()
        assert driver.poll() is None
        rows += driver.stdout
    assert driver.returncode == 1 and "".join(rows) == alone.out
    for line in alone.err.splitlines():
        assert "error" not in line or line in (desk / "err").read_text()
    sockets = (s for node in nodes for each in node.children(True) for s in each.net_connections())
    assert all(s.raddr.ip.endswith(("127.0.0.1", "::1")) for s in sockets if s.raddr)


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


@given(st.sampled_from([1, 7, 50, "0.3s", "7s", "45s"]), st.floats(1, 45), st.floats(1, 50))
def test_spans_of_a_video_hold_its_frames_once(desk, every, first, second):
    def read(span=None):
        found = read_video(desk / "archive/b.mp4", every, span)
        return [(frame.index, frame.time, int(frame.image.sum())) for frame in found]

    spans = (0, first), (first, first + second), (first + second, np.inf)
    assert [frame for span in spans for frame in read(span)] == read()
