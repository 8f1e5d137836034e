"""`mmdgcl evaluate`."""

import argparse
import json
import re
import sys
from pathlib import Path
from typing import Any

from mmdgcl.errors import InputError

_EXAMPLE = "near:height=100..,visibility=0.65..1"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's options."""
    parser.add_argument(
        "truth",
        metavar="TRUTH",
        help="the ground-truth boxes: COCO, CityPersons, CrowdHuman, YOLO, Pascal VOC or MOT",
    )
    parser.add_argument(
        "detections",
        metavar="DETECTIONS",
        nargs="+",
        help="COCO, CrowdHuman, MOT or YOLO results, or the output of `mmdgcl detect --json`; "
        "several are compared with the first",
    )
    parser.add_argument(
        "--protocol",
        type=str.lower,
        choices=("citypersons", "crowdhuman", "caltech"),
        default="citypersons",
        help="default: %(default)s",
    )
    parser.add_argument(
        "--subset",
        action="append",
        default=[],
        metavar="NAME[:RANGES]",
        help=f"score this subset only, as in heavy or {_EXAMPLE}; may be repeated",
    )
    parser.add_argument("--ji", action="store_true", help="add the Jaccard index")
    parser.add_argument("--coco", action="store_true", help="add COCO mAP (slow on large sets)")
    parser.add_argument("--json", action="store_true", help="print one object of percentages")
    parser.add_argument(
        "--intervals", action="store_true", help="with --json, add the 95%% bootstrap intervals"
    )
    parser.add_argument(
        "--plot", metavar="FILE", help="draw miss rate against FPPI to a .png, .pdf or .svg"
    )
    parser.add_argument(
        "--class",
        dest="class_name",
        default="person",
        metavar="NAME",
        help="the class to score; default: person, pedestrian or people",
    )
    parser.add_argument(
        "--category-id",
        type=int,
        metavar="N",
        help="its number in DETECTIONS; default: the labels'",
    )
    parser.add_argument(
        "--images", metavar="DIR", help="the images, for sizes that neither file gives"
    )
    parser.add_argument(
        "--unlabelled-is-empty",
        action="store_true",
        help="with a file for each image, take an image without a label file as an empty scene",
    )
    parser.add_argument(
        "--labels-are",
        metavar="WORDS",
        help="what TRUTH's numbers are: xyxy or cxcywh; fractions, percent, scale=N or WxH",
    )
    parser.add_argument(
        "--box-format",
        choices=("xywh", "xyxy", "cxcywh", "xywhn", "xyxyn", "cxcywhn"),
        help="what the detections' four numbers are; a final n means fractions of the image",
    )
    parser.add_argument(
        "--as-is", action="store_true", help="score files that seem misread or unfinished"
    )


def run(args: argparse.Namespace) -> None:
    """Run the command."""
    from mmdgcl.apis.evaluate import evaluate_files
    from mmdgcl.evaluation import reports

    if args.plot:
        from mmdgcl.visualization.figure import check_figure_path, save_figure
        from mmdgcl.visualization.miss_rate import miss_rate_figure

        check_figure_path(args.plot)
    detectors = {
        path: evaluate_files(
            args.truth,
            path,
            args.protocol,
            [_parse_subset(text) for text in args.subset],
            jaccard=args.ji,
            coco=args.coco,
            class_name=args.class_name,
            category_id=args.category_id,
            images=args.images,
            unlabelled_is_empty=args.unlabelled_is_empty,
            labels_are=args.labels_are,
            box_format=args.box_format,
            as_is=args.as_is,
        )
        for path in args.detections
    }
    first, several = detectors[args.detections[0]], len(args.detections) > 1
    if args.json:
        if several:
            records = reports.comparison_records(detectors)
        else:
            ends = reports.interval_keys(first.curves, first.intervals) if args.intervals else {}
            records = [first.values | ends]
        print(*map(json.dumps, records), sep="\n")
        for name, curve in first.curves.items():
            print(f"{name}: {curve.subset}; {curve.people:,} people", file=sys.stderr)
    else:
        from rich.console import Console

        for path, scores in detectors.items():
            Console().print(reports.score_table(scores, path * several, intervals=True))
        if several:
            Console().print(reports.difference_table(detectors))
    if args.plot:
        save_figure(miss_rate_figure(_by_short_name(detectors) if several else first), args.plot)
    for path, scores in detectors.items():
        print(f"{path}: " * several + reports.skipped_line(scores.skipped), file=sys.stderr)


def _by_short_name(detectors: dict[str, Any]) -> dict[str, Any]:
    """Key the scores by as much of the end of each path as tells the files apart."""
    for parts in range(1, 4):
        named = {"/".join(Path(path).parts[-parts:]): each for path, each in detectors.items()}
        if len(named) == len(detectors):
            return named
    return detectors


def _parse_subset(text: str) -> str | dict[str, Any]:
    name, colon, ranges = text.partition(":")
    if not colon:
        return name
    parts = [re.fullmatch(r"(\w+)=(.*?)\.\.(.*)", p) for p in "".join(ranges.split()).split(",")]
    if not name or not all(parts):
        raise InputError(f"Cannot read --subset {text!r}; write it as {_EXAMPLE}")
    return {name: {part[1]: (part[2] or None, part[3] or None) for part in parts if part}}
