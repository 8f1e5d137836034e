"""What is fixed when the server starts. No request can change any of it."""

import ipaddress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from mmdgcl.errors import InputError
from mmdgcl.io.history.store import FILE_NAME
from mmdgcl.io.media.addresses import Camera, require_names

MIN_TOKEN_LENGTH = 16


def is_loopback(host: str) -> bool:
    """Return whether a host name or address can only mean this computer."""
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


@dataclass
class Settings:
    """The options of `mmdgcl serve`, under the same names.

    Attributes:
        counter: The arguments of `CountInferencer`.
        detector: Those of `DetectInferencer`, for counting lines and `/api/detect`.
        finetune: Changes to the fine-tuning config, keyed as in `--cfg-options`.

    Raises:
        InputError: The settings would open the server to others without a token, or are malformed.
    """

    folder: Path = Path("venue")
    cameras: list[Camera] = field(default_factory=list)
    every: float = 1.0
    zones: Path | None = None
    history: Path | None = None
    keep_days: float | None = None
    alert_after: float = 10.0
    webhook: str | None = field(default=None, repr=False)
    host: str = "127.0.0.1"
    port: int = 8000
    token: str | None = field(default=None, repr=False)
    allow_hosts: list[str] = field(default_factory=list)
    max_upload_mb: int = 200
    hide_people: bool = False
    counter: dict[str, Any] = field(default_factory=dict)
    detector: dict[str, Any] = field(default_factory=dict)
    finetune: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        require_names(self.cameras)
        if self.token is None and (self.allow_hosts or not is_loopback(self.host)):
            raise InputError(
                "other computers could reach this server, so it needs a token; put the output of "
                "`openssl rand -hex 16` in a file, and give --token-file FILE or set MMDGCL_TOKEN"
            )
        token = self.token
        if token is not None and not (len(token) >= MIN_TOKEN_LENGTH and _is_one_word(token)):
            raise InputError(
                f"a token is one word of {MIN_TOKEN_LENGTH} or more ASCII characters; make one "
                "with `openssl rand -hex 16`"
            )
        if self.webhook and not _is_web_address(self.webhook):
            raise InputError("the webhook is no address; give one that starts with http(s)://")
        if not 0 <= self.port < 65536 or self.max_upload_mb < 1:
            raise InputError("--port runs from 0 to 65535, and --max-upload-mb from 1")
        if self.folder.exists() and not self.folder.is_dir():
            raise InputError(f"{self.folder}: is a file; give --dir a folder")

    @property
    def zones_path(self) -> Path:
        """The zones file or folder, which may not exist yet."""
        return self.zones or self.folder / "zones.json"

    @property
    def history_path(self) -> Path:
        """The history store, which may not exist yet."""
        return self.history or self.folder / FILE_NAME

    @property
    def max_upload_bytes(self) -> int:
        """The limit of one request's body."""
        return self.max_upload_mb << 20

    def make_folder(self) -> None:
        """Make the folder, which only its owner may open. Until it is needed, there is none."""
        self.folder.mkdir(0o700, parents=True, exist_ok=True)


def _is_one_word(text: str) -> bool:
    return text.isascii() and text.isprintable() and " " not in text


def _is_web_address(text: str) -> bool:
    try:
        parts = urlsplit(text)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
