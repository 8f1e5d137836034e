"""A venue with an RTSP camera behind MediaMTX, and a video of rectangles that cross a line."""

import io
import re
import shutil
from datetime import datetime, timedelta

import httpx
import numpy as np
import pytest
import yaml
from fixtures.blobs import save_detector, scene
from fixtures.counting import ROOT
from fixtures.media import picture, save_video
from fixtures.server import TINY, api_server, receiver, until
from fixtures.stream import rtsp_camera
from jinja2 import Template
from PIL import Image
from prometheus_client.parser import text_string_to_metric_families

from mmdgcl.cli.main import main
from mmdgcl.io.history.store import reading
from mmdgcl.io.media.addresses import find_cameras
from mmdgcl.io.zones import View, Zone
from mmdgcl.serve import monitor, schemas
from mmdgcl.serve.pictures import render

NAME = '=b"ar\\{x}<i>'
WHOLE = np.array([[0, 0], [96, 0], [96, 64], [0, 64]], float)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cameras")
    walk = [scene([(62 + 3 * n, 60)], person_hw=(40, 24)) for n in range(28)]
    door = save_video(folder / "door.mkv", [*walk, scene([(400, 60)])], "ffv1")
    weights, config = save_detector(folder)
    with rtsp_camera(folder) as feed, receiver([500]) as hook:
        options = dict(every=0.2, alert_after=0.5, webhook=hook.address)
        options["cameras"] = find_cameras([f"north={feed.address}?key=hunter2", str(door)])
        options["detector"] = {"weights": weights, "config": config}
        with api_server(folder / "venue", **options) as client:
            client.feed, client.hook = feed, hook
            until(lambda: north(client)["status"] == "ok")
            yield client


def north(client):
    return client.get("/api/cameras/north").json()


def samples(client, name):
    families = text_string_to_metric_families(client.get("/metrics").text)
    found = (each for family in families for each in family.samples if each.name == name)
    return {tuple(value for _, value in sorted(s.labels.items())): s.value for s in found}


def alerted(client, kind, state):
    return [each for each in client.hook.alerts if (each["kind"], each["state"]) == (kind, state)]


def is_alerting(client):
    active = client.get("/api/alerts").json()["active"]
    return any((each["kind"], each["camera"]) == ("camera", "north") for each in active)


def test_a_full_zone_alerts_and_a_dead_camera_is_no_empty_one(site):
    zones = {NAME: Zone([WHOLE], area_m2=2, capacity=1)}
    site.venue.save_view(View(site.venue.settings.zones_path, (64, 96), zones, name="north"))
    (alert,) = until(lambda: alerted(site, "capacity", "raised"))
    assert (alert["zone"], alert["capacity"]) == (NAME, 1) and alert["count"] > 1
    state = schemas.CameraState(**north(site))
    assert state.zones[NAME].count == pytest.approx(state.count, rel=1e-4)
    assert samples(site, "mmdgcl_people")["north", NAME] > 1
    assert "'=b" in site.get("/api/summary?format=csv").text

    site.feed.on = False
    # A slow start may have raised an alert already, so wait for this outage's own.
    until(lambda: north(site)["status"] == "offline" and is_alerting(site))
    until(lambda: alerted(site, "camera", "raised"))
    state = north(site)
    assert (state["status"], state["count"], state["zones"][NAME]["count"]) == (
        "offline",
        None,
        None,
    )
    assert samples(site, "mmdgcl_camera_up")["north",] == 0
    assert "north" not in str(samples(site, "mmdgcl_people"))
    assert site.get("/api/cameras/north/picture").status_code == 503
    listed = schemas.Alerts(**site.get("/api/alerts").json())
    assert {each.kind for each in listed.active} == {"camera", "capacity"} and listed.recent
    assert schemas.Health(**site.get("/health").json()).status == "ok"
    paths = "/api/cameras", "/api/alerts", "/health", "/metrics", "/api/history"
    said = [*(site.get(path).text for path in paths), *site.told, str(site.hook.alerts)]
    assert not [text for text in said if "hunter2" in text or "admin" in text]

    site.feed.on = True
    until(lambda: north(site)["status"] == "ok" and not is_alerting(site))
    until(lambda: alerted(site, "camera", "cleared"))
    with reading(site.venue.settings.history_path) as db:
        query = "SELECT DISTINCT count FROM observations WHERE status = 'offline'"
        assert db.execute(query).fetchall() == [(None,)]
    assert not alerted(site, "capacity", "cleared")


def test_entries_reach_the_history(site):
    lines = {"gate": np.array([[100.0, 0], [100, 128]])}
    site.venue.save_view(View(site.venue.settings.zones_path, (128, 192), lines=lines, name="door"))

    def gate():
        rows = site.get(f"/api/summary?from={datetime.now() - timedelta(1):%F}").json()
        return [schemas.DaySummary(**row) for row in rows if row["entries"]]

    assert {(row.camera, row.line) for row in until(gate)} == {("door", "gate")}
    assert samples(site, "mmdgcl_crossings_total")["door", "in", "gate"] >= 1
    assert "line" in {
        one.kind for one in schemas.Timeline(**site.get("/api/history").json()).series
    }


def test_no_picture_is_stored_or_shown_by_default(site):
    def shown(query):
        answer = site.get(f"/api/cameras/north/picture?overlay=none{query}")
        return np.asarray(Image.open(io.BytesIO(answer.content)))

    until(lambda: north(site)["status"] == "ok")
    assert shown("").max() < 90 < 200 < shown("&people=true").max()
    assert {path.name[:5] for path in site.venue.settings.folder.iterdir()} <= {"histo", "zones"}
    (result,) = site.venue.counter_for(None)(picture())
    for overlay in ("all", "density", "none"):
        one, other = (render(picture(seed=seed), result, False, overlay) for seed in (1, 2))
        assert one == other


def test_adopted_weights_outlast_a_restart_until_one_goes_back(site):
    venue = site.venue
    venue.adoptions.folder.mkdir()
    before = venue.monitor.counter
    venue.adopt(
        venue.adoptions.folder / shutil.copy(TINY, venue.adoptions.folder / "a.safetensors")
    )
    assert venue.monitor.counter is not before
    assert type(venue.adoptions)(venue.settings).files == ["a.safetensors"]
    venue.go_back()
    assert type(venue.adoptions)(venue.settings).files == []


def test_a_broken_counter_alerts_and_is_tried_again(site, monkeypatch):
    def broken(images):
        raise RuntimeError("out of memory")

    monkeypatch.setattr(monitor, "_RESTART_SECONDS", 0.6)
    site.hook.alerts.clear()
    with monkeypatch.context() as patch:
        patch.setattr(site.venue.monitor.counter.engine, "count_all", broken)
        until(lambda: alerted(site, "camera", "raised"))
        assert site.get("/health").status_code == 503 and north(site)["count"] is None
    until(lambda: site.get("/health").status_code == 200 and north(site)["count"])


def test_the_count_command_writes_to_the_same_store(site, capsys):
    path = site.venue.settings.history_path
    words = [f"south={site.feed.address}", "--every", "0.3s", "--duration", "4s", "--json"]
    assert main(["count", *words, "--weights", TINY, "--history", str(path)]) == 0
    with reading(path) as db:
        query = (
            "SELECT count(*) FROM observations JOIN series ON series = id WHERE camera = 'south'"
        )
        assert db.execute(query).fetchone()[0] == len(capsys.readouterr().out.splitlines()) > 0


def test_the_home_assistant_example_reads_the_count(site):
    (block,) = re.findall(r"```yaml\n(rest:.*?)```", (ROOT / "docs/http-api.md").read_text(), re.S)
    (resource,) = yaml.safe_load(block)["rest"]
    path, sensor = httpx.URL(resource["resource"]).path, resource["sensor"][0]
    state = until(lambda: (found := site.get(path).json())["status"] == "ok" and found)
    value, available = (Template(sensor[key]) for key in ("value_template", "availability"))
    assert float(value.render(value_json=state)) == round(state["count"])
    offline = state | {"status": "offline"}
    assert [available.render(value_json=each) for each in (state, offline)] == ["True", "False"]
