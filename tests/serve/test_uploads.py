"""A server with no cameras: its counts against the command's, and what its guard refuses."""

import io
import json
import re
import select
import socket
import tempfile
from contextlib import ExitStack

import numpy as np
import pytest
from fixtures.media import picture, save_photo, save_video
from fixtures.server import TINY, api_server
from PIL import Image

from mmdgcl.cli.main import main
from mmdgcl.datasets.generated import draw_scene
from mmdgcl.serve import guard, uploads
from mmdgcl.serve.schemas import DetectRecord

TOKEN = "0123456789abcdef0123"


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with api_server(tmp_path_factory.mktemp("uploads") / "venue", max_upload_mb=3) as client:
        yield client
        assert not client.venue.settings.folder.exists()


@pytest.fixture
def photo(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return save_photo(tmp_path / "=a.jpg", orientation=6)


def send(client, path, route="/api/count", name=None, **form):
    return client.post(route, files={"file": (name or path.name, path.read_bytes())}, data=form)


def raw_request(client, head):
    """A connection that has sent a request's head, and none of its body."""
    connection = socket.create_connection(("127.0.0.1", client.base_url.port), timeout=30)
    kind = "Content-Type: multipart/form-data; boundary=x"
    connection.sendall(f"{head}\r\nHost: localhost\r\n{kind}\r\n\r\n".encode())
    return connection


def test_a_photo_and_a_video_give_the_commands_records(client, photo, capsys):
    video = save_video(photo.with_name("b.mp4"), [picture(seed=n) for n in range(12)])

    def command(*words):
        assert main(["count", "--weights", TINY, "--precision", "fp32", *words]) == 0
        return capsys.readouterr().out

    found = send(client, photo, points="true").json()
    assert found == json.loads(command(photo.name, "--json", "--points"))
    printed = command(video.name, "--every", "1s", "--json").splitlines()
    assert send(client, video).json() == [json.loads(line) for line in printed]
    assert send(client, photo, "/api/count?format=csv").text == command(photo.name, "--csv")


def test_boxes_are_the_commands_and_as_described(client, photo, capsys):
    draw_scene(np.random.RandomState(0), "day", (160, 120), np.full(3, 30.0))[0].save(photo)
    found = send(client, photo, "/api/detect").json()
    assert main(["detect", photo.name, "--json"]) == 0
    assert found["boxes"] and found == json.loads(capsys.readouterr().out)
    assert DetectRecord(**found).model_dump(mode="json", by_alias=True, exclude_unset=True) == found
    photo.write_bytes(bytes(4 << 20))
    assert send(client, photo, "/api/detect").status_code == 413
    photo.write_text("no photo")
    refused = send(client, photo, "/api/detect")
    assert refused.status_code == 422 and "=a.jpg" in refused.json()["detail"]


def test_an_overlay_hides_people_unless_asked(client, photo):
    red = np.zeros((96, 128, 3), np.uint8) + np.uint8([255, 0, 0])
    red[::4, ::3] = 200
    save_photo(photo, red)

    def redness(query):
        image = Image.open(io.BytesIO(send(client, photo, f"/api/overlay{query}").content))
        return np.median(np.asarray(image)[..., 0])

    assert redness("?people=true") - redness("") > 50


def test_no_upload_touches_the_disk(client, photo, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(photo.with_name("missing")))
    photo.write_bytes(photo.read_bytes() + bytes(2 << 20))
    assert send(client, photo).status_code == 200


def test_no_request_makes_the_server_open_anything(client, photo):
    playlist = photo.with_name("a.m3u8")
    save_video(photo.with_name("b.ts"), [picture()] * 3)
    playlist.write_text(f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{photo.parent}/b.ts\n")
    answers = [
        send(client, playlist),
        send(client, playlist, name=str(photo)),
        send(client, photo, camera=str(photo)),
        client.post("/api/count", data={"file": str(photo)}),
        client.post("/api/count", json={"file": str(photo)}),
    ]
    assert [each.status_code for each in answers] == [422] * 5
    assert answers[0].json()["detail"].startswith("a.m3u8: not a photo or video")
    assert client.get("/api/cameras/..%2F..%2Fetc/picture").status_code == 404


def test_bad_input_is_explained(client, photo, monkeypatch):
    assert "10" in send(client, photo, every="soon").json()["detail"]
    assert client.get("/api/history?from=0001-01-01").status_code == 422
    assert client.get("/api/summary").json() == []
    monkeypatch.setattr(uploads, "MAX_PIXELS", 1000)
    assert "megapixels" in send(client, photo).json()["detail"]
    monkeypatch.undo()
    monkeypatch.setattr(uploads, "MAX_FRAMES", 5)
    video = save_video(photo.with_name("b.mp4"), [picture(seed=n) for n in range(30)])
    refused = send(client, video, every="1").json()
    assert "take fewer" in refused["detail"] and len(refused["records"]) < 5
    assert len(send(client, video, every="10").json()) == 3


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:1"}, 200),
        ({"Host": "[::1]:8000", "Origin": "http://[::1]:8000"}, 200),
        ({"Host": "rebound.example"}, 403),
        ({"Host": "localhost.example"}, 403),
        ({"Host": "127.0.0.1@other.example"}, 403),
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}, 403),
    ],
)
def test_other_sites_are_refused(client, headers, status):
    answer = client.get("/api/cameras", headers=headers)
    assert answer.status_code == status and "access-control-allow-origin" not in answer.headers
    assert (answer.headers["x-frame-options"], answer.headers["cache-control"]) == (
        "DENY",
        "no-store",
    )


def test_the_upload_limit_holds_whether_or_not_the_length_is_stated(client):
    with raw_request(client, "POST /api/count HTTP/1.1\r\nContent-Length: 4000000") as connection:
        assert b" 413 " in connection.recv(100)
    head = b'--x\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n'
    kind = {"Content-Type": "multipart/form-data; boundary=x"}
    answer = client.post("/api/count", content=iter([head, *[bytes(1 << 20)] * 4]), headers=kind)
    assert answer.status_code == 413 and "3 MB" in answer.text


def test_overload_is_refused_at_once_and_stalled_uploads_are_dropped(client, photo, monkeypatch):
    monkeypatch.setattr(guard, "SECONDS_PER_MB", 3)
    with ExitStack() as stack:
        head = "POST /api/count HTTP/1.1\r\nContent-Length: 1000"
        stalled = [stack.enter_context(raw_request(client, head)) for _ in range(9)]
        (refused,) = select.select(stalled, [], [], 30)[0]
        assert re.match(rb"(?s)HTTP/1.1 429 .*retry-after", refused.recv(1000))
        assert client.get("/health").status_code == 200
        assert all(b" 408 " in each.recv(100) for each in stalled if each is not refused)
    assert send(client, photo).status_code == 200
    assert 'mmdgcl_http_responses_total{code="429"}' in client.get("/metrics").text


def test_openapi_describes_the_upload(client):
    described = client.get("/openapi.json").json()["paths"]
    assert "multipart/form-data" in described["/api/count"]["post"]["requestBody"]["content"]


def test_with_a_token_nothing_answers_without_it(tmp_path, photo):
    with api_server(tmp_path, token=TOKEN, allow_hosts=["Hall.lan"], hide_people=True) as client:
        paths = "/", "/health", "/metrics", "/openapi.json", f"/api/cameras?token={TOKEN}"
        assert {client.get(path).status_code for path in paths} == {401}
        assert client.get("/health", headers={"Authorization": "Bearer no"}).status_code == 401
        bearer = {"Authorization": f"Bearer {TOKEN}"}
        for host, status in {"hall.lan:80": 200, "192.0.2.7": 200, "other.example": 403}.items():
            assert client.get("/health", headers=bearer | {"Host": host}).status_code == status
        assert client.post("/login", data={"token": "é"}).status_code == 401
        cookie = client.post("/login", data={"token": TOKEN}).headers["set-cookie"]
        assert "HttpOnly" in cookie and TOKEN not in cookie
        assert send(client, photo, "/api/overlay").status_code == 200
        assert send(client, photo, "/api/overlay?people=true").status_code == 403


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--host", "0.0.0.0"], "needs a token"),
        (["--host", ""], "needs a token"),
        (["--allow-host", "hall.lan"], "needs a token"),
        (["--token-file", "empty.txt"], "16 or more"),
        (["--webhook", "file:///etc/passwd"], "http"),
        (["--zones", "missing.json"], "no such zones"),
    ],
)
def test_unsafe_settings_do_not_start(photo, capsys, words, cause):
    photo.with_name("empty.txt").write_text("\n")
    assert main(["serve", *words]) == 1 and cause in capsys.readouterr().err


def test_a_port_in_use_is_named(client, capsys):
    assert main(["serve", "--port", str(client.base_url.port)]) == 1
    assert "another --port" in capsys.readouterr().err
