"""The page in Chromium, against the real command and an RTSP camera."""

import csv
import json
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import httpx
import numpy as np
import pytest
from fixtures.server import until
from fixtures.site import scene, write_disc_counter, write_frame
from fixtures.stream import rtsp_camera
from playwright.sync_api import expect, sync_playwright
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from mmdgcl.io.points.labelme import read_heads
from mmdgcl.io.zones import Zones

NAME = "<img src=x onerror=window.ran=1>`${window.ran=1}`"
TOKEN = "0123456789abcdef"
BEARER = {"Authorization": f"Bearer {TOKEN}"}
FLAGS = "gpu quic background-networking component-update sync"
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs the browser chromium on the PATH")
    folder = tmp_path_factory.mktemp("page")
    command = [sys.executable, "-m", "mmdgcl", "serve", "--port", "0", "--alert-after", "1s"]
    command += [
        "--weights",
        write_disc_counter(folder / "discs.safetensors"),
        "--dir",
        folder / "v",
    ]
    with rtsp_camera(folder) as feed, (log := folder / "log").open("w") as stderr:
        feed.scene = lambda index: np.array(scene(index // 40, 12)[0])
        server = subprocess.Popen(
            [*command, f"north={feed.address}"],
            stderr=stderr,
            env=os.environ | {"MMDGCL_TOKEN": TOKEN},
        )
        try:
            address = until(lambda: re.search(r"Open (\S+)/", log.read_text()), 180)[1]
            with sync_playwright() as playwright:
                flags = [f"--disable-{flag}" for flag in FLAGS.split()]
                browser = playwright.chromium.launch(executable_path=chromium, args=flags)
                page, faults = browser.new_page(base_url=address), []
                page.set_default_timeout(60_000)
                page.on("pageerror", faults.append)
                page.on(
                    "request",
                    lambda r: address in r.url or r.url[:5] in "data:blob:" or faults.append(r.url),
                )
                page.goto("/")
                page.get_by_label("token").fill(TOKEN)
                press(page, "Sign in")
                expect(page.get_by_role("heading", name="Live")).to_be_visible()
                yield SimpleNamespace(page=page, folder=folder / "v", address=address, feed=feed)
                assert not faults
            server.send_signal(signal.SIGTERM)
            assert server.wait(60) == 143 and "Traceback" not in log.read_text()
        finally:
            server.kill()


def visit(page, path):
    page.goto(path)
    page.wait_for_function("window.did_handshake")
    return page


def press(page, name):
    page.get_by_role("button", name=name).click()


def click_at(page, *places):
    """Click parts of the picture's width and height."""
    image = page.locator(".picture img")
    page.wait_for_function("document.querySelector('.picture img').naturalWidth")
    size = image.bounding_box()
    for x, y in places:
        image.click(position={"x": x * size["width"], "y": y * size["height"]})


def add(page, shape):
    press(page, f"Add {shape}")
    expect(page.get_by_role("button", name="Cancel")).to_be_visible()


def downloaded(page, button):
    with page.expect_download() as download:
        press(page, button)
    return list(csv.DictReader(Path(download.value.path()).read_text().splitlines()))


def test_dropped_files_give_a_count_an_error_and_a_csv(site, tmp_path):
    write_frame(photo := tmp_path / f"{NAME}.png", 1, 12)
    (broken := tmp_path / "broken.jpg").write_text("no photo")
    page = visit(site.page, "/count")
    page.locator("input[type=file]").set_input_files([photo, broken])
    expect(page.locator(".failed")).to_contain_text("not a photo")
    expect(page.get_by_text(photo.name)).to_be_visible()
    (row,) = downloaded(page, "Download CSV")
    assert abs(float(row["count"]) - 12) < 5
    expect(page.locator(".big")).to_have_text(f"{float(row['count']):.0f}")
    hidden = page.locator(".picture img").get_attribute("src")
    page.get_by_role("switch").click()
    expect(page.locator(".picture img")).not_to_have_attribute("src", hidden)
    assert not page.evaluate("window.ran") and not (site.folder / "frames").exists()


def test_drawn_zones_are_saved_and_alert_on_the_live_view(site):
    page = visit(site.page, "/zones")
    add(page, "zone")
    click_at(page, (0.05, 0.05), (0.75, 0.05), (0.95, 0.95), (0.05, 0.95))
    press(page, "Finish")
    page.get_by_label("Zone name").fill(NAME)
    page.get_by_label("Area in m²").fill("20")
    page.get_by_label("Capacity").fill("2")
    add(page, "exclusion")
    click_at(page, (0.3, 0.3), (0.5, 0.3), (0.5, 0.5), (0.3, 0.3))
    expect(page.get_by_text("Left out of every count")).to_be_visible()
    add(page, "line")
    click_at(page, (0.6, 0.3), (0.6, 0.7))
    press(page, "Swap in and out")
    image = page.locator(".picture img")
    width, height = (image.bounding_box()[side] for side in ("width", "height"))
    corner, goal = ({"x": x * width, "y": 0.05 * height} for x in (0.75, 0.95))
    image.drag_to(image, source_position=corner, target_position=goal)
    press(page, "Save")
    expect(page.get_by_text("Saved.")).to_be_visible()
    view = Zones(site.folder / "zones.json").find("north")
    zone = view.zones[NAME]
    assert (zone.area_m2, zone.capacity, len(view.excluded)) == (20, 2, 1)
    assert zone.polygons[0][1] == pytest.approx([0.95 * 96, 0.05 * 64], abs=0.5)
    assert view.lines["line 1"] == pytest.approx(np.array([[57.6, 44.8], [57.6, 19.2]]), abs=0.5)
    page.get_by_role("button", name="Delete").last.click()  # Tracking would take the processor.
    expect(page.get_by_label("Line name")).to_have_count(0)
    press(page, "Save")
    until(lambda: not Zones(site.folder / "zones.json").find("north").lines)

    visit(page, "/")
    expect(page.locator(".banner.bad")).to_contain_text(f"{NAME} on north is over its capacity")
    expect(page.locator("svg text")).to_have_text(NAME)
    expect(page.locator(".picture img")).to_have_attribute("src", re.compile("people=False"))
    assert not page.evaluate("window.ran") and "hunter2" not in page.content()


def test_the_history_on_a_phone(site):
    site.page.set_viewport_size({"width": 375, "height": 700})
    page = visit(site.page, "/history")
    press(page, "Week")
    expect(page.locator("canvas").first).to_be_visible()
    expect(page.get_by_text(re.compile(r"\w+ \d+ \w+ to "))).to_be_visible()
    rows = [row for row in downloaded(page, "Daily summary") if row["zone"] == "(whole view)"]
    assert len(rows) == 7 and rows[0]["mean"] == "" and any(row["peak"] for row in rows)
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    page.set_viewport_size({"width": 1280, "height": 720})


def test_from_frames_to_adopted_weights_and_back(site, tmp_path):
    page, frames = visit(site.page, "/correct"), site.folder / "frames"
    press(page, "Keep a frame of north")
    expect(page.locator(".frame")).to_have_count(1)
    (kept,) = frames.glob("north/*.jpg")
    heads, _ = read_heads(kept)
    click_at(page, heads[0] / (96, 64), (0.4, 0.35))
    until(lambda: np.abs(read_heads(kept)[0][-1] - (38.4, 22.4)).max() < 0.5)
    assert read_heads(kept)[0][:-1].tolist() == heads[1:].tolist()
    press(page, "Delete this frame")
    page.get_by_text("for good").click()
    until(lambda: not list(frames.glob("north/*")))

    people = [6, 10, 14, 18]
    for number in people:
        write_frame(tmp_path / f"{number:02}.png", number, number)
    page.locator("input[type=file]").set_input_files(sorted(tmp_path.glob("*.png")))
    expect(page.locator(".frame")).to_have_count(4)
    for at, number in enumerate(people):
        expect(page.locator(".frame.on")).to_contain_text(f"{at + 1} · uploads")
        page.get_by_label("Or type the true count").fill(str(2 * number))
        press(page, "Next frame")
    press(page, "Learn from counts (4)")
    expect(page.locator(".q-linear-progress")).to_be_visible()
    expect(page.get_by_text("better")).to_be_visible(timeout=300_000)

    def count():
        files = {"file": (tmp_path / "14.png").read_bytes()}
        return httpx.post(
            f"{site.address}/api/count", files=files, headers=BEARER, timeout=60
        ).json()["count"]

    before = count()
    press(page, "Adopt the new weights")
    expect(page.get_by_text("Counting with site-")).to_be_visible()
    assert abs(count() - 28) < abs(before - 28) / 2
    press(page, "Go back")
    expect(page.get_by_text("Counting with the original weights")).to_be_visible()
    assert count() == before
    assert json.loads((site.folder / "weights/adopted.json").read_text())["files"] == []


def test_the_pages_own_channels_are_guarded(site):
    socket = f"ws{site.address[4:]}/_nicegui_ws/socket.io/?EIO=4&transport=websocket"
    with connect(socket, origin=site.address, proxy=None, additional_headers=BEARER) as own:
        assert "sid" in own.recv()
    for origin, headers in [("https://other.example", BEARER), (site.address, {})]:
        with pytest.raises(InvalidStatus, match="403"):
            connect(socket, origin=origin, proxy=None, additional_headers=headers)
    answer = httpx.get(
        site.address + "/docs", headers=BEARER | {"X-Forwarded-Prefix": '"><marked>'}
    )
    assert "<marked>" not in answer.text and "POST /api/count" in answer.text
    assert httpx.get(site.address + "/nothing", headers=BEARER).status_code == 404
