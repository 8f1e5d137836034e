"""The `mmdgcl` command."""

import argparse
import errno
import importlib
import importlib.metadata
import os
import re
import shlex
import signal
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NoReturn

from mmdgcl import __version__
from mmdgcl.errors import InputError
from mmdgcl.io.media.addresses import hidden
from mmdgcl.suggestions import nearest, suggest

COMMANDS = {
    "count": "Count the people in photos, videos and live cameras",
    "serve": "Run a venue from a browser: live counts, zones, history, alerts and an HTTP API",
    "report": "Turn a history or a counts CSV into a chart and a daily summary",
    "score": "Measure a counter's error on labelled images, by camera and zone",
    "frames": "Export varied frames with the predicted heads, to correct in LabelMe",
    "finetune": "Fine-tune a counter or detector on a site's frames, and report its error",
    "detect": "Detect people in photos, videos and live cameras",
    "track": "Track people, and count those who cross a line or stay in a zone",
    "evaluate": "Score detections against ground truth by MR^-2 and mAP, without a model",
    "train": "Train a model from a config",
    "test": "Score a checkpoint on each test domain of a config",
    "continual": "Train on domains in sequence, and measure catastrophic forgetting",
    "sweep": "Train and test over configs and seeds, and write one table",
    "search": "Choose lambda, or another setting, on held-out training images",
    "snapshot": "Save the old data's importances and input moments, to limit forgetting",
    "check": "Check a folder of photos and their labels",
    "config": "Print a config with its bases and options resolved",
    "flops": "Count a model's parameters and FLOPs",
    "logs": "Plot losses and scores from training logs",
    "browse": "Draw a config's labels and augmented samples",
    "figures": "Draw a counter's density maps, error masks and patch maps on its test sets",
    "domains": "Plot and measure the domain gap between sets of photos",
    "export": "Export a counter or detector to ONNX or safetensors",
    "demo": "Run MPCount and EWC on generated scenes, offline",
}
_REMEDIES = {
    **dict.fromkeys((errno.ENOSPC, errno.EDQUOT, errno.EFBIG), "free some space, then go on"),
    **dict.fromkeys((errno.EACCES, errno.EROFS), "check its permissions, or use another folder"),
    errno.ENOENT: "check the path",
    errno.ENAMETOOLONG: "use a shorter name",
}
# Supervisors and closing terminals send their signal twice, which must not cut the saving short.
_GRACE_SECONDS = 10
_PIP = f"{shlex.quote(sys.executable)} -m pip install"
_EXTRAS = {
    "onnx": ("onnx", "onnxruntime", "onnxscript"),
    "ray": ("ray[data]",),
    "serve": ("fastapi", "httpx", "nicegui", "prometheus_client", "uvicorn"),
    "tensorboard": ("tensorboard",),
}


def remedy(error: ImportError) -> str | None:
    """Return the command that fixes an installation, for the import error that it gave."""
    if library := re.search(r"lib(GL|glib|gthread|xcb|X\w+|SM|ICE)[\w.-]*\.so[.\d]*", str(error)):
        # The same version, so that it suits the numpy that is installed. It needs no root.
        version = "".join(
            f"=={found.version}" for found in importlib.metadata.distributions(name="opencv-python")
        )
        return (
            f"OpenCV needs {library[0]}, which this system lacks. Take its build without windows: "
            f"{_PIP} --force-reinstall --no-deps opencv-python-headless{version}"
        )
    missing = (error.name or "").partition(".")[0] or str(error)
    for extra, packages in _EXTRAS.items():
        if missing == extra or any(package in missing.lower() for package in packages):
            # By their own names: `mmdgcl[extra]` would put mmcv-lite beside a compiled MMCV.
            return f"This needs the extra mmdgcl[{extra}]: {_PIP} {shlex.join(packages)}"
    return None


def report(error: BaseException | str, argv: Sequence[str] = ()) -> None:
    """Print a user's error as one line.

    Args:
        error: The error, or its message.
        argv: The command's words. Any that may hold a password is left out of the line.
    """
    if isinstance(error, OSError) and error.errno in _REMEDIES:
        error = f"{error.filename or 'A write failed'}: {error.strerror}; {_REMEDIES[error.errno]}."
    # A loader's worker sends its error within the text of its traceback.
    message = re.split(r"\nmmdgcl\.errors\.\w+: ", str(error))[-1].rstrip()
    for word in argv:
        if hidden(word) != word and not os.path.exists(word):
            for form in (word, os.path.normpath(word)):
                message = message.replace(form, hidden(word))
    print(f"mmdgcl: error: {message}", file=sys.stderr)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        if found := re.match(r"unrecognized arguments: (-[^ =]+)", message):
            near = nearest(found[1], self._option_string_actions)
            message += f". Did you mean {near}?" if near else ""
        super().error(message)


def parse(argv: list[str]) -> argparse.Namespace:
    """Return the arguments, with the command as `run`. A mistake exits with its usage."""
    parser = _Parser(
        prog="mmdgcl", description="Count and detect people in places that the model never saw."
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        # Only the chosen command is imported, which keeps the start quick.
        if argv[:1] == [name]:
            module = importlib.import_module(f"mmdgcl.cli.{name}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    if argv and argv[0] not in COMMANDS and not argv[0].startswith("-"):
        parser.error(f"no command {hidden(argv[0])!r}. {suggest(argv[0], COMMANDS)}")
    args, unknown = parser.parse_known_args(argv)
    if unknown:
        shown = " ".join(map(hidden, unknown))
        commands.choices.get(argv[0], parser).error(f"unrecognized arguments: {shown}")
    return args


class _Stopped(KeyboardInterrupt):
    """SIGTERM or SIGHUP, as the Ctrl-C that every command already handles."""


@contextmanager
def _signals_as_interrupts() -> Iterator[None]:
    pid, last = os.getpid(), -float("inf")

    def stop(number: int, frame: object) -> None:
        nonlocal last
        if os.getpid() != pid:  # A forked worker has nothing to save.
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)
        elif time.monotonic() - last > _GRACE_SECONDS:
            last = time.monotonic()
            raise _Stopped(number)

    # A signal that is ignored, as under nohup, or that a host program handles, stays so.
    taken = [
        number
        for name in ("SIGTERM", "SIGHUP")
        if (number := getattr(signal, name, None))
        and signal.getsignal(number) == signal.SIG_DFL
        and threading.current_thread() is threading.main_thread()
    ]
    for number in taken:
        signal.signal(number, stop)
    try:
        yield
    finally:
        for number in taken:
            signal.signal(number, signal.SIG_DFL)


@_signals_as_interrupts()
def main(argv: Sequence[str] | None = None) -> int:
    """Run a command.

    Args:
        argv: The words after `mmdgcl`. The default is the process's own.

    Returns:
        The exit code: 0, 1 for bad input, or 128 plus the number of the signal that stopped it.
    """
    words = list(sys.argv[1:] if argv is None else argv)
    try:
        args = parse(words)
        code = int(args.run(args) or 0)
        if getattr(args, "launcher", "none") != "none":
            from mmdgcl.compat.launch import close_process_group

            close_process_group()
        return code
    except ImportError as error:
        if not (command := remedy(error)):
            raise
        report(command)
        return 1
    except BrokenPipeError:
        # The reader (say, `head`) has what it wanted; stop Python's last flush from failing too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (InputError, OSError) as error:
        report(error, words)
        return 1
    except _Stopped as stopped:
        return 128 + int(stopped.args[0])
    except KeyboardInterrupt:
        return 130
