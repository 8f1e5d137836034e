"""`mmdgcl snapshot`."""

import argparse
from pathlib import Path

from mmdgcl.cli.options import add_config_arguments, config_from
from mmdgcl.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's options."""
    add_config_arguments(parser)
    parser.add_argument("checkpoint", help="weights that were trained on the config's data")
    parser.add_argument("--out", metavar="FILE", help="default: WORK_DIR/snapshot.safetensors")
    parser.add_argument("--force", action="store_true", help="replace that file if it exists")
    parser.add_argument(
        "--estimator",
        help="log_fisher (default), fisher, log_squared_mean, squared_mean, mas, "
        "or none for input moments alone",
    )
    parser.add_argument(
        "--rank",
        type=int,
        metavar="N",
        help="directions of each layer's input moments to keep; default 256; 0 keeps none",
    )
    parser.add_argument("--max-images", type=int, metavar="N", help="use a random N of the images")
    parser.add_argument("--seed", type=int, help="for that choice, augmentation and sampling")
    online = parser.add_argument_group("online EWC, from the second domain on")
    online.add_argument("--earlier", metavar="FILE", help="the snapshot of the domains before")
    online.add_argument("--decay", type=float, help="the share of it to take over; default: 1")


def run(args: argparse.Namespace) -> None:
    """Run the command."""
    from mmengine import dist

    from mmdgcl.apis.continual_stages import save_snapshot

    cfg = config_from(args)
    out = Path(args.out or Path(cfg.work_dir, "snapshot.safetensors"))
    # Once the old images are gone, a snapshot cannot be taken again.
    if out.is_dir() or (out.exists() and not args.force):
        raise InputError(f"{out} exists; name another file with --out, or pass --force.")
    keys = ("estimator", "max_images", "seed", "rank", "earlier", "decay")
    options = {key: getattr(args, key) for key in keys}
    save_snapshot(cfg, args.checkpoint, out, **{k: v for k, v in options.items() if v is not None})
    if dist.is_main_process():
        print(f"Wrote {out}")
