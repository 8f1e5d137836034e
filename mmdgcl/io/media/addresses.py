"""Cameras as users name them. Of an address, only the scheme, host and port are ever shown.

Cameras take passwords before the host, in the query and in the path, so the rest is all secret.
"""

import os
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from mmdgcl.errors import InputError
from mmdgcl.io.typed_json import read_text

SCHEMES = ("rtsp", "rtsps", "http", "https", "rtmp", "rtmps")
_NAMED = re.compile(r"(\w[\w .-]*?)\s*=\s*(\S.*)", re.DOTALL)
_WEBCAM = re.compile(r"webcam(?::(.+))?|(/dev/(?:video[0-9]+|v4l/.+))", re.IGNORECASE)
_ADDRESS = re.compile(r"([a-z]+)://([^/?#]*)(.*)", re.IGNORECASE)
_HOST = re.compile(r"([\w.-]+|\[[0-9a-f:.]+\])(:[0-9]{1,5})?", re.IGNORECASE)
_LOOP = re.compile(r"loop:(.+)", re.IGNORECASE | re.DOTALL)
# An address, also one that is mistyped or lacks its scheme.
_SECRET = re.compile(
    r"""
    \w\w:[/\\] | //.*@                        # One letter before a colon is a Windows drive.
    | [^/\\]{2}:.*@ | :[^/\\].*@              # USER:PASSWORD@
    | [?&;][\w.-]+= | [/_](pass|pwd|psw|token|key|auth)\w*=
    | (^|[\s='"@])([0-9]{1,3}(\.[0-9]{1,3}){3}(:[0-9]+)? | [a-z][\w.-]+:[0-9]+ | \[.*\]:[0-9]+)/.
    """,
    re.IGNORECASE | re.VERBOSE,
)


@dataclass(frozen=True)
class Camera:
    """A live camera, or a video file that stands in for one.

    Attributes:
        name: What rows, zones and files call it.
        shown: What may be shown of it, such as rtsp://10.0.0.5:554, webcam:0 or loop:clip.mp4.
        address: Its whole address, which is secret; or a webcam's device, or a file's path.
        numbered: Its name depends on its place among the inputs.
    """

    name: str
    shown: str
    address: str = field(repr=False)
    numbered: bool = False

    @property
    def is_webcam(self) -> bool:
        """Whether it is a device of this computer."""
        return self.shown.startswith("webcam:")

    @property
    def is_file(self) -> bool:
        """Whether it is a video file, played at its own pace, over and over."""
        return self.shown.startswith("loop:")


def split_name(text: str) -> tuple[str | None, str]:
    """Return the two parts of NAME=INPUT, or None and the text."""
    named = _NAMED.fullmatch(text)
    return (named[1], named[2]) if named else (None, text)


def is_camera(text: str) -> bool:
    """Return whether an input is an address, a webcam or `loop:FILE`, with or without NAME=."""
    rest = split_name(text.strip())[1]
    if found := _WEBCAM.fullmatch(rest):
        return bool(found[2]) or not os.path.exists(rest)
    return bool(_ADDRESS.match(rest) or _LOOP.match(rest))


def hidden(text: str) -> str:
    """Return `text`, or a stand-in for it if it may hold a password."""
    return "(an address)" if _SECRET.search(text) else text


def find_cameras(inputs: Iterable[str | Camera]) -> list[Camera]:
    """Parse cameras, without connecting. One without a name is called after its host or file.

    Args:
        inputs: Each is an address, `webcam:N`, or a video file with or without `loop:` before it.
            `NAME=` may come first.

    Raises:
        InputError: There is none, one is malformed, or two have one name.
    """
    cameras, unnamed = [], set()
    for position, text in enumerate(inputs):
        if isinstance(text, Camera):
            cameras.append(text)
            continue
        name, address = split_name(text.strip())
        try:
            camera = _camera(address)
        except InputError as error:
            raise InputError(f"camera {position + 1}: {error}") from None
        cameras.append(replace(camera, name=name or camera.name))
        if name is None:
            unnamed.add(position)
    shared = Counter(camera.name for camera in cameras)
    for position in unnamed:
        if shared[(camera := cameras[position]).name] > 1:
            cameras[position] = replace(camera, name=f"{camera.name}-{position + 1}", numbered=True)
    if not cameras:
        raise InputError("no camera is given; name one by its address, or as webcam:0")
    for name, count in Counter(camera.name.casefold() for camera in cameras).items():
        if count > 1:
            raise InputError(f"{count} cameras are called {name}; give each its own name")
    return cameras


def require_names(cameras: Iterable[Camera]) -> None:
    """Refuse numbered cameras: zones and labels need a name to mean one camera in every run.

    Raises:
        InputError: A camera's name depends on its place among the inputs.
    """
    for camera in cameras:
        if camera.numbered:
            raise InputError(f"several cameras are at {camera.shown}; name each as NAME=ADDRESS")


def read_camera_list(path: Path) -> list[str]:
    """Read the cameras in a text file, one a line.

    A # at the start of a line, or after a space, starts a comment. A video file, whose path may be
    relative to the list, stands in for a camera.

    Raises:
        InputError: A line is no camera, or there is none.
    """
    inputs = []
    for number, line in enumerate(map(str.strip, read_text(path).splitlines()), 1):
        if not line or line.startswith("#"):
            continue
        # Lines pasted from a shell keep their quotes.
        quoted = re.fullmatch(r"""([^'"#]*=\s*)?(['"])(.*?)\2\s*(#.*)?""", line)
        text = f"{quoted[1] or ''}{quoted[3]}" if quoted else re.split(r"\s+#", line)[0]
        name, rest = split_name(text)
        if os.path.isfile(file := path.parent / os.path.expanduser(rest.removeprefix("loop:"))):
            text = f"{name}=loop:{file}" if name else f"loop:{file}"
        if not is_camera(text):
            raise InputError(f"{path}, line {number}: no camera; write it as NAME=ADDRESS")
        inputs.append(text)
    if not inputs:
        raise InputError(f"{path}: lists no camera; write one a line, as NAME=ADDRESS")
    return inputs


def _camera(address: str) -> Camera:
    if webcam := _WEBCAM.fullmatch(address):
        device = webcam[1] or webcam[2] or "0"
        if hidden(device) != device:
            raise InputError("a webcam is given by its number or name, as in webcam:0")
        name = re.sub(r"\W+", "-", device.rpartition("/")[2])
        return Camera(f"webcam-{name}", f"webcam:{device}", device)
    if (loop := _LOOP.fullmatch(address)) or os.path.isfile(address):
        if not os.path.isfile(file := os.path.expanduser(loop[1] if loop else address)):
            raise InputError(f"{hidden(file)}: no such video file; check the path")
        return Camera(re.sub(r"[^\w.-]+", "-", Path(file).stem), f"loop:{Path(file).name}", file)
    parts = _ADDRESS.fullmatch(address)
    if not parts or (scheme := parts[1].lower()) not in SCHEMES:
        raise InputError(f"an address starts with one of {', '.join(SCHEMES)}, and then ://")
    host = parts[2].rpartition("@")[2]
    # With an @ further on, what looks like the host may be the start of the password.
    if "@" in parts[3] or not _HOST.fullmatch(host):
        raise InputError(
            "cannot tell the host; write SCHEME://USER:PASSWORD@HOST:PORT/PATH, and inside a "
            "password or path write @ as %40, / as %2F, ? as %3F and # as %23"
        )
    name = re.sub(r"[^\w.]+", "-", host).strip("-.")
    return Camera(name, f"{scheme}://{host}", f"{scheme}://{parts[2]}{parts[3]}")
