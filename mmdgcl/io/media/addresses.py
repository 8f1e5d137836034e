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
# An address, mistyped ones too. One letter before a colon is a Windows drive.
_SECRET = re.compile(
    r"\w\w:[/\\]|//.*@|[^/\\]{2}:.*@|[?&/_](pass|pwd|token|key)\w*=", re.IGNORECASE
)


@dataclass(frozen=True)
class Camera:
    name: str
    shown: str  # such as rtsp://10.0.0.5:554 or webcam:0
    address: str = field(repr=False)  # a webcam's is its device
    numbered: bool = False  # its name depends on its place among the inputs

    @property
    def is_webcam(self) -> bool:
        return self.shown.startswith("webcam:")


def split_name(text: str) -> tuple[str | None, str]:
    """NAME=INPUT as its two parts."""
    named = _NAMED.fullmatch(text)
    return (named[1], named[2]) if named else (None, text)


def is_camera(text: str) -> bool:
    rest = split_name(text.strip())[1]
    if found := _WEBCAM.fullmatch(rest):
        return bool(found[2]) or not os.path.exists(rest)
    return bool(_ADDRESS.match(rest))


def hidden(text: str) -> str:
    """`text`, unless it may hold a password."""
    return "(an address)" if _SECRET.search(text) else text


def find_cameras(inputs: Iterable[str | Camera]) -> list[Camera]:
    """From `[NAME=]ADDRESS` and `[NAME=]webcam:N`. An unnamed camera is called after its host."""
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
    """Zones and labels are kept by name, so a name must mean the same camera in every run."""
    for camera in cameras:
        if camera.numbered:
            raise InputError(f"several cameras are at {camera.shown}; name each as NAME=ADDRESS")


def read_camera_list(path: Path) -> list[str]:
    """The inputs in a text file, one a line. Lines that start with # are passed over."""
    lines = [line.strip() for line in read_text(path).splitlines()]
    inputs = []
    for number, line in enumerate(lines, 1):
        if line and not line.startswith("#"):
            # Lines pasted from a shell keep their quotes.
            inputs.append(re.sub(r"""^([^'"]*=\s*)?(['"])(.*)\2$""", r"\1\3", line))
            if not is_camera(inputs[-1]):
                raise InputError(f"{path}, line {number}: no camera; write it as NAME=ADDRESS")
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
