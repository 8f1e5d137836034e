#!/usr/bin/env python
"""Count NWPU-Crowd's test images, and write the file that its benchmark takes."""

import argparse
import sys
from pathlib import Path

from mmdgcl.apis import CountInferencer
from mmdgcl.datasets.crowds import nwpu_images
from mmdgcl.errors import InputError
from mmdgcl.io.atomic import atomic_path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path, help="NWPU-Crowd's folder, with test.txt")
    parser.add_argument("out", type=Path, help="a new .txt file")
    parser.add_argument("--weights", help="default: the bundled counter")
    args = parser.parse_args()
    if args.out.exists():
        raise InputError(f"{args.out} exists, and would be lost; choose another name.")
    images = nwpu_images(args.root, "test")
    with atomic_path(args.out) as partial, open(partial, "w", encoding="utf-8") as file:
        for image, result in zip(images, CountInferencer(args.weights).stream(images), strict=True):
            file.write(f"{image.stem} {result.count:.4f}\n")


if __name__ == "__main__":
    try:
        main()
    except InputError as error:
        sys.exit(str(error))
