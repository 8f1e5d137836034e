"""Running an inferencer over many files on a Ray cluster, with the items of a lone process.

Ray Data hands out the parts, keeps their order, and runs again those of a worker that has died.
"""

import logging
import math
import os
import pickle
import sys
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout, suppress
from dataclasses import replace
from itertools import groupby
from typing import Any

import torch

from mmdgcl.errors import InputError
from mmdgcl.inference.base import SPAN_SECONDS, Failure
from mmdgcl.inference.jobs import Item, Job, Recorded, source_of
from mmdgcl.io.media.frame_status import FROZEN, NO_SCENE, FrameWatch, thumbnail
from mmdgcl.io.media.sources import Source
from mmdgcl.io.media.video import video_seconds

# A part is so many photos at most, or at least so many seconds of a video.
_PHOTOS, _SECONDS = 16, 3 * SPAN_SECONDS
# Each part of a video reads the file from its start, though it decodes only its own span.
_PARTS_A_WORKER = 4

Part = list[tuple[int, Source]]  # with each source's position among the run's


class _Worker:
    def __init__(self, job: Job, folder: str) -> None:
        # The inputs' paths start from there.
        with suppress(OSError):
            os.chdir(folder)
        torch.set_num_threads(1)
        self.job = job

    def __call__(self, row: dict[str, bytes]) -> Iterator[dict[str, bytes]]:
        positions = {source: position for position, source in pickle.loads(row["part"])}
        for item in self.job.run(list(positions)):
            source, picture = source_of(item), None
            if isinstance(item, Failure):
                sent: Any = replace(item, source=None)
            else:
                frame, result = item
                if source.span and result.status not in NO_SCENE:
                    picture = thumbnail(frame.image)
                sent = self.job.record(result), frame.time, frame.progress, picture
            yield {"item": pickle.dumps((positions[source], sent))}


@contextmanager
def _connected() -> Iterator[Any]:
    """Join the running cluster, and yield the module `ray`."""
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    import ray

    # Ray prints its news, such as a worker's death, where the rows go.
    with redirect_stdout(sys.stderr):
        try:
            # Without an address Ray would start a cluster, and open its ports to the network.
            address = os.environ.get("RAY_ADDRESS") or "auto"
            context = ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
        except ConnectionError as error:
            raise InputError(
                f"Cannot join a Ray cluster ({str(error).partition('.')[0][:100]}). Start one with "
                "`ray start`, or set RAY_ADDRESS to its head's address and copy its token here."
            ) from None
        try:
            with context:
                yield ray
        except ray.exceptions.RayError as error:
            raise InputError(
                f"The Ray cluster failed ({str(error).strip().splitlines()[-1][:200]}). Check that "
                "every node has this version of mmdgcl and enough memory."
            ) from error


def split(sources: Sequence[Source], workers: int, whole_videos: bool) -> list[Part]:
    """Return the parts in order: runs of photos, and the spans of each video."""
    parts: list[Part] = []
    photos = min(max(len(sources) // (_PARTS_A_WORKER * workers), 1), _PHOTOS)
    for is_video, group in groupby(enumerate(sources), lambda pair: pair[1].is_video):
        run = list(group)
        if not is_video:
            parts += (run[start : start + photos] for start in range(0, len(run), photos))
            continue
        for position, source in run:
            length = 0 if whole_videos else video_seconds(str(source))
            share = math.ceil(length / (_PARTS_A_WORKER * workers * SPAN_SECONDS)) * SPAN_SECONDS
            starts = range(0, max(round(length) - SPAN_SECONDS, 1), max(share, _SECONDS))
            spans = zip(starts, [*starts[1:], math.inf], strict=True) if starts[1:] else [None]
            parts += ([(position, replace(source, span=span))] for span in spans)
    return parts


def run_on_ray(job: Job, sources: Sequence[Source]) -> Generator[Item, None, None]:
    """Yield what `job.run(sources)` would, with records in place of the results.

    Raises:
        InputError: No cluster is running, or it has no processor of the inferencer's kind.
    """
    if sources:
        job.outputs.used |= bool(job.wanted)
        with _connected() as ray:
            yield from _shared_out(ray, job, sources)


def _shared_out(ray: Any, job: Job, sources: Sequence[Source]) -> Iterator[Item]:
    kind = "GPU" if job.inferencer.batch_size > 1 else "CPU"
    if not (workers := int(ray.cluster_resources().get(kind, 0))):
        raise InputError(f"The Ray cluster has no {kind}; add a node, or choose another --device.")
    # A video's files are written by one process.
    parts = split(sources, workers, whole_videos=bool(job.wanted))
    in_spans = {position for part in parts for position, source in part if source.span}
    context = ray.data.DataContext.get_current()
    context.execution_options.preserve_order, context.enable_progress_bars = True, False
    logging.getLogger("ray.data").setLevel(logging.ERROR)
    size = min(workers, len(parts))
    rows = ray.data.from_items(
        [{"part": pickle.dumps(part)} for part in parts], override_num_blocks=len(parts)
    ).flat_map(
        _Worker,
        fn_constructor_args=(job, os.getcwd()),
        compute=ray.data.ActorPoolStrategy(min_size=1, initial_size=size, max_size=size),
        num_cpus=1,
        num_gpus=int(kind == "GPU"),
    )
    received = (pickle.loads(row["item"]) for row in rows.iter_rows())
    for position, group in groupby(received, lambda pair: pair[0]):
        source, sent = sources[position], (each for _, each in group)
        if position in in_spans:
            yield from _joined(source, sent, job.run)
            continue
        for each in sent:
            is_failure = isinstance(each, Failure)
            yield replace(each, source=source) if is_failure else Recorded.item(source, *each[:3])


def _joined(
    source: Source, sent: Iterable[Any], run: Callable[[list[Source]], Iterable[Item]]
) -> Iterable[Item]:
    """The items of a video's spans, with what only the whole of it can tell."""
    watch, items = FrameWatch(), []
    for each in sent:
        if isinstance(each, Failure):
            # After damage, a frame's number depends on all that came before it.
            return run([source])
        record, time, progress, picture = each
        if watch.is_frozen(picture, time):
            record["status"] = FROZEN
        items.append(Recorded.item(source, record, time, progress))
    return items
