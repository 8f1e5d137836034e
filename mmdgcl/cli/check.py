"""`mmdgcl check`."""

import argparse
import sys
from typing import Any


def add_label_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the flags that choose a folder's labels and state what they mean."""
    parser.add_argument(
        "--labels", help="a file, folder or glob, relative to FOLDER; default: all label files"
    )
    parser.add_argument(
        "--classes", nargs="+", metavar="NAME", help="the classes to count, if there are several"
    )
    parser.add_argument(
        "--labels-are",
        metavar="WORDS",
        help="what the labels mean, where their files do not say; several words take commas: "
        "pixels, percent, fractions, scale=N or WxH (the size that was labelled); heads or bodies; "
        "xywh, cxcywh or xyxy; empty; additive",
    )
    parser.add_argument(
        "--unlabelled-is-empty",
        action="store_true",
        help="take an image without labels for an empty scene",
    )


def label_options(args: argparse.Namespace) -> dict[str, Any]:
    """Return those flags as keywords of `scan_point_folder` and `PointsDataset`."""
    names = ("labels", "classes", "labels_are", "unlabelled_is_empty")
    return {name: getattr(args, name) for name in names}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's options."""
    parser.add_argument("folder", metavar="FOLDER", help="photos and their labels")
    add_label_arguments(parser)


def run(args: argparse.Namespace) -> int:
    """Run the command."""
    from tqdm import tqdm

    from mmdgcl.io.points.folder import decoding_faults, scan_point_folder
    from mmdgcl.io.records import encodable, printable

    scan = scan_point_folder(args.folder, **label_options(args))
    decoded = tqdm(
        decoding_faults(scan.images), total=len(scan.images), delay=2, mininterval=1, leave=False
    )
    broken = {image: fault for image, fault in zip(scan.images, decoded, strict=True) if fault}
    faults = list(dict.fromkeys([*scan.faults, *broken.values()]))
    for kind, lines in (("note", scan.notes), ("fault", faults)):
        for line in lines:
            print(f"{kind}: {encodable(printable(line), sys.stdout)}")
    counts = [len(xy) for image, xy in scan.points.items() if image not in broken]
    print(
        f"Images: {len(scan.images)}, of which {len(counts)} usable and {counts.count(0)} empty. "
        f"Heads: {sum(counts)}, at most {max(counts, default=0)} in one image. "
        f"Faults: {len(faults)}. {encodable(printable(scan.skipped.summary()), sys.stdout)}"
    )
    return 1 if faults else 0
