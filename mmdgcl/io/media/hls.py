"""HLS over checked connections.

FFmpeg checks the certificate of the first playlist only, and not those of the segments. So it is
left to parse and demux, and all the fetching is done here.
"""

import base64
import io
import re
import time
import urllib.request
from collections.abc import Callable
from typing import Any
from urllib.parse import unquote, urljoin, urlsplit

import av

from mmdgcl.errors import InputError

MAX_SEGMENT_BYTES = 256 << 20
_PLAYLIST = b"#EXTM3U"
_ADDRESSES = re.compile(r'^[^#\s].*?(?=\s*$)|(?<=URI=")[^"]+', re.MULTILINE)


class HlsClient:
    """Fetches one camera's playlists and segments for FFmpeg.

    Args:
        address: Of the playlist. Its password is sent only to its own host.
        timeout: The seconds to wait for a reply, and for a segment beyond three of its lengths.
        stopped: Tells whether to give up.

    Attributes:
        error: Why fetching stopped. FFmpeg cannot carry an exception, and sees only an empty file.
    """

    def __init__(self, address: str, timeout: float, stopped: Callable[[], bool]) -> None:
        self.error: Exception | None = None
        scheme, _, rest = address.partition("://")
        login, _, place = rest.rpartition("@")
        self._url = f"{scheme}://{place}"
        self._timeout, self._stopped = timeout, stopped
        self._segment_seconds, self._last_segment = 0.0, time.monotonic()
        self._playlists: dict[str, int] = {}
        self._stalled: dict[str, int] = {}
        passwords = urllib.request.HTTPPasswordMgrWithDefaultRealm()
        if login:
            user, _, password = map(unquote, login.partition(":"))
            passwords.add_password(
                None, f"{scheme}://{re.split('[/?#]', place)[0]}/", user, password
            )
        # Not `build_opener`, whose handlers would let a playlist name a local file.
        self._opener = urllib.request.OpenerDirector()
        for handler in (
            urllib.request.ProxyHandler(),
            urllib.request.UnknownHandler(),
            urllib.request.HTTPHandler(),
            urllib.request.HTTPSHandler(),
            urllib.request.HTTPCookieProcessor(),
            urllib.request.HTTPRedirectHandler(),
            urllib.request.HTTPDigestAuthHandler(passwords),
            urllib.request.HTTPBasicAuthHandler(passwords),
            urllib.request.HTTPDefaultErrorHandler(),
            urllib.request.HTTPErrorProcessor(),
        ):
            self._opener.add_handler(handler)

    def open(self, options: dict[str, str]) -> Any:
        """Return a PyAV container, which starts at the newest segment.

        Args:
            options: FFmpeg's.
        """
        self.error, self._last_segment = None, time.monotonic()
        own = {"http_persistent": "0", "http_multiple": "0", "live_start_index": "-1"}
        own["format_whitelist"] = "hls,mpegts,mov,aac,mp3,ac3,eac3,webvtt"
        playlist: Any = io.BytesIO(self._get(self._url, {}, playlist=True))
        playlist.name = self._url
        return av.open(
            playlist,
            "r",
            "hls",
            container_options=options | own,
            metadata_errors="replace",
            io_open=self._fetch,
        )

    def _fetch(self, url: str, flags: int, options: dict[str, str]) -> io.BytesIO:
        if self.error is not None:
            return io.BytesIO()
        try:
            waited = time.monotonic() - self._last_segment
            if self._stopped() or waited > self._timeout + 3 * self._segment_seconds:
                self._stalled, self._playlists = self._playlists, {}
                raise TimeoutError
            data = self._get(url.removeprefix("crypto+"), options)
            return io.BytesIO(_decrypt(data, options) if url.startswith("crypto+") else data)
        except Exception as error:
            self.error = error
            return io.BytesIO()

    def _get(self, url: str, options: dict[str, str], playlist: bool = False) -> bytes:
        request = urllib.request.Request(url)
        if "end_offset" in options:
            request.add_header(
                "Range", f"bytes={options['offset']}-{int(options['end_offset']) - 1}"
            )
        with self._opener.open(request, timeout=self._timeout) as reply:
            data = reply.read(len(_PLAYLIST))
            if playlist and data != _PLAYLIST:
                raise av.InvalidDataError(0, "not a playlist")
            data += reply.read(MAX_SEGMENT_BYTES)
        if len(data) > MAX_SEGMENT_BYTES:
            raise InputError(f"sends segments of over {MAX_SEGMENT_BYTES >> 20} MiB; shorten them")
        if not data.startswith(_PLAYLIST):
            self._last_segment = time.monotonic()
            return data
        text = data.decode(errors="replace")
        if seconds := re.search(r"#EXT-X-TARGETDURATION:\s*([0-9]+)", text):
            self._segment_seconds = float(seconds[1])
            # Connecting again must not pass a dead camera's last segment off as the present.
            self._playlists[path := urlsplit(url).path] = hash(data)
            if self._stalled.get(path) == hash(data):
                raise TimeoutError
        # FFmpeg does not learn of a redirect, after which relative addresses mean something else.
        return _ADDRESSES.sub(lambda found: urljoin(reply.url, found[0]), text).encode()


def _decrypt(data: bytes, options: dict[str, str]) -> bytes:
    url = f"crypto+data:video/mp2t;base64,{base64.b64encode(data).decode()}"
    with av.open(url, format="data", options={"key": options["key"], "iv": options["iv"]}) as plain:
        return b"".join(map(bytes, plain.demux()))
