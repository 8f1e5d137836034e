from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmdgcl.cli.main import main
from mmdgcl.errors import InputError
from mmdgcl.io.media.addresses import find_cameras, is_camera, read_camera_list, require_names
from mmdgcl.io.media.sources import find_sources

FORMS = [
    "rtsp://admin:{}@cam.test:554/main",
    "north=RTSP://admin:{}@cam.test/main?channel=1",
    "http://cam.test/video.cgi?user=admin&pwd={}",
    "rtsp://cam.test/user=admin_password={}_channel=1.sdp",
    "rtsps://cam.test:7441/{}",
    "rtsp:/admin:{}@cam.test/main",
    "admin:{}@cam.test/main",
    "cam.test/video.cgi?user=admin&password={}",
    "a:{}@cam.test",
    "north=10.0.0.5:554/{}",
    "192.168.1.9/{}/main",
    "cam.test:7447/{}",
    "cam.test/videostream.cgi?loginuse=admin&loginpas={}",
    "ftp://admin:{}@cam.test/",
]


@given(st.text("@:/?#=&%[] 1a", max_size=4), st.sampled_from(FORMS))
def test_no_part_of_a_password_is_shown(middle, form):
    """These are only parsed; nothing connects."""
    text = form.format(f"hunter{middle}sesame")
    (source,) = find_sources(text)
    shown = f"{source} {source.error}"
    try:
        shown += repr(find_cameras([text]))
    except InputError as error:
        shown += str(error)
    assert "hunter" not in shown and "sesame" not in shown


@given(st.text(min_size=1, max_size=8))
def test_any_password_can_be_given_encoded(password):
    address = f"rtsp://admin:{quote(password, safe='')}@[::1]:554/a?b=c"
    (camera,) = find_cameras([f"Main hall = {address}"])
    assert (camera.name, camera.shown, camera.address) == ("Main hall", "rtsp://[::1]:554", address)


def test_names():
    cameras = find_cameras(["webcam:0", "/dev/video3", "rtsp://a.test:81/1", "rtsp://b.test/1"])
    assert [c.name for c in cameras] == ["webcam-0", "webcam-video3", "a.test-81", "b.test"]
    require_names(cameras)
    channels = find_cameras(["rtsp://b.test/1", "rtsp://b.test/2"])
    assert [camera.name for camera in channels] == ["b.test-1", "b.test-2"]
    with pytest.raises(InputError, match="NAME=ADDRESS"):
        require_names(channels)
    with pytest.raises(InputError, match="2 cameras are called a"):
        find_cameras(["a=webcam:0", "A=webcam:1"])
    assert not any(map(is_camera, ["a.jpg", "north=clip.mp4", "C:/clips", "webcam.mp4"]))


def test_a_list_of_cameras(tmp_path):
    path = tmp_path / "cameras.txt"
    path.write_bytes(b'\xef\xbb\xbf# Hall\r\n\r\n a="rtsp://a.test/?b=1&c=2" \r\n"b=webcam:0"\r\n')
    assert read_camera_list(path) == ["a=rtsp://a.test/?b=1&c=2", "b=webcam:0"]
    path.write_text("a=webcam:0\nadmin:sesame@a.test")
    with pytest.raises(InputError, match=r"line 2: no camera; write it as NAME=ADDRESS$"):
        read_camera_list(path)


def test_comments_and_video_files_in_a_list(tmp_path):
    (tmp_path / "my clip.mp4").touch()
    lines = [
        "a=rtsp://a.test/1  # it's b='1'",
        'b="webcam:USB #2" # desk',
        "c = my clip.mp4\t#demo",
    ]
    (tmp_path / "cameras.txt").write_text("\n".join(lines))
    cameras = find_cameras(read_camera_list(tmp_path / "cameras.txt"))
    assert [c.address for c in cameras] == ["rtsp://a.test/1", "USB #2", f"{tmp_path}/my clip.mp4"]
    assert (cameras[2].name, cameras[2].shown) == ("c", "loop:my clip.mp4")


@pytest.mark.parametrize("command", ["count", "frames", "check"])
@pytest.mark.parametrize("text", ["admin:sesame@cam.test/1", "cam.test/cgi?u=admin&p=sesame"])
def test_no_command_echoes_an_address_that_lacks_its_scheme(command, text, capsys):
    assert main([command, text]) == 1
    assert "sesame" not in "".join(capsys.readouterr())
