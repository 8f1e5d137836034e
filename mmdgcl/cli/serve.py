"""`mmdgcl serve`."""

import argparse
import os
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from mmdgcl.cli.cameras import say, seconds
from mmdgcl.cli.media import keep_addresses_out_of_errors
from mmdgcl.cli.options import _ConfigOptions, add_counter_arguments, size_range_from
from mmdgcl.cli.report import add_history_arguments
from mmdgcl.errors import InputError
from mmdgcl.io.media.addresses import find_cameras, read_camera_list
from mmdgcl.io.typed_json import read_text
from mmdgcl.serve.settings import Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's options."""
    add = parser.add_argument
    add(
        "inputs",
        nargs="*",
        metavar="CAMERA",
        help="[NAME=]ADDRESS, webcam:0, or a video file that stands in for a camera",
    )
    add("--cameras", metavar="FILE", help="a list of cameras, one NAME=ADDRESS a line")
    add("--every", default="1s", metavar="TIME", help="between two counts of a camera; default: 1s")
    add(
        "--dir",
        default=Settings.folder,
        metavar="DIR",
        help="where zones, history, labels and weights go; default: %(default)s",
    )
    add("--zones", metavar="FILE", help="zones to use and edit; default: DIR/zones.json")
    add_history_arguments(parser, "DIR/history.sqlite")
    add("--hide-people", action="store_true", help="never show or keep a picture, even if asked")

    add = parser.add_argument_group("alerts").add_argument
    # Parsed, since an address as the text of an option is taken for a camera's, astray.
    add(
        "--webhook",
        type=urlsplit,
        metavar="URL",
        help="post each alert to it as JSON; or set MMDGCL_WEBHOOK",
    )
    add(
        "--alert-after",
        default="10s",
        metavar="TIME",
        help="how long a zone must be over its capacity, or a camera down; default: %(default)s",
    )

    add = parser.add_argument_group("access").add_argument
    add("--port", type=int, default=Settings.port, help="0 takes a free one; default: %(default)s")
    add("--host", default=Settings.host, help="any other than %(default)s needs a token")
    add("--token-file", metavar="FILE", help="holds the access token; or set MMDGCL_TOKEN")
    add(
        "--allow-host",
        action="append",
        default=[],
        metavar="NAME",
        help="a DNS name that this server is reached by; may be repeated, and needs a token",
    )
    add(
        "--max-upload-mb",
        type=int,
        default=Settings.max_upload_mb,
        metavar="MB",
        help="the most that one upload may bring; default: %(default)s",
    )

    add_counter_arguments(parser)
    add = parser.add_argument
    add("--precision", choices=["auto", "fp32", "bf16", "int8"], help="as in count and detect")
    add("--device", help="such as cpu or cuda:0; default: a GPU if there is one")
    add("--detector", metavar="FILE", help="for lines and /api/detect; default: the bundled one")
    add(
        "--cfg-options",
        nargs="+",
        action=_ConfigOptions,
        metavar="KEY=VALUE",
        help="change the page's fine-tune, as in finetune",
    )
    keep_addresses_out_of_errors(parser)


def run(args: argparse.Namespace) -> None:
    """Serve until the process is stopped."""
    inputs = [*args.inputs, *(read_camera_list(_path(args.cameras)) if args.cameras else ())]
    token = read_text(_path(args.token_file)) if args.token_file else None
    token = os.environ.get("MMDGCL_TOKEN") or None if token is None else token
    if args.zones and not _path(args.zones).exists():
        raise InputError(f"{args.zones}: no such zones; check the path, or leave --zones out")
    counter = {"weights": args.weights, "size_range": size_range_from(args)}
    # int8 is for counters.
    of_detector = "auto" if args.precision == "int8" else args.precision
    settings = Settings(
        folder=_path(args.dir),
        cameras=find_cameras(inputs) if inputs else [],
        every=seconds("--every", args.every, bare=False),
        zones=args.zones and _path(args.zones),
        history=args.history and _path(args.history),
        keep_days=args.keep_days,
        alert_after=seconds("--alert-after", args.alert_after),
        webhook=args.webhook.geturl() if args.webhook else os.environ.get("MMDGCL_WEBHOOK"),
        host=args.host,
        port=args.port,
        token=token and token.strip(),
        allow_hosts=args.allow_host,
        max_upload_mb=args.max_upload_mb,
        hide_people=args.hide_people,
        counter=counter | {"precision": args.precision or "auto", "device": args.device},
        detector={"weights": args.detector, "precision": of_detector, "device": args.device},
        finetune=args.cfg_options or {},
    )

    from mmdgcl.serve.app import serve

    serve(settings, _say)


def _say(line: str) -> None:
    # The log may lie on the disk that is full, which must not stop the counting.
    with suppress(OSError):
        say(line)


def _path(text: str) -> Path:
    return Path(text).expanduser()
