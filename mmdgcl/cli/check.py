"""`mmdgcl check`."""

import argparse
import sys


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="FOLDER", help="photos and their point labels")
    parser.add_argument(
        "--labels", help="a file, folder or glob, relative to FOLDER; default: all label files"
    )
    parser.add_argument(
        "--classes", nargs="+", metavar="NAME", help="the classes to count, if there are several"
    )


def run(args: argparse.Namespace) -> int:
    from tqdm import tqdm

    from mmdgcl.io.points.folder import decoding_faults, scan_point_folder
    from mmdgcl.io.records import encodable, printable

    scan = scan_point_folder(args.folder, args.labels, args.classes)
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
        f"Faults: {len(faults)}."
    )
    return 1 if faults else 0
