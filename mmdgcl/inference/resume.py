"""Going on with a run over many files: each finished file's records are kept, and given again."""

import hashlib
import json
import os
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from mmdgcl.inference.base import Failure
from mmdgcl.inference.jobs import Item, Recorded, source_of
from mmdgcl.inference.results import Record
from mmdgcl.io.atomic import partial_path
from mmdgcl.io.digests import file_digest
from mmdgcl.io.folders import list_files
from mmdgcl.io.media.sources import Source

FOLDER, VERSION, FAILED = ".mmdgcl-resume", 1, "failed"


def content_of(path: str | os.PathLike[str] | None) -> list[str]:
    """Return the digests of a file or of a folder's JSON files; nothing if there is neither."""
    if path and os.path.isdir(path := os.path.expanduser(path)):
        return [file_digest(file) for file in list_files(path, {".json"}, lambda error: None)]
    return [file_digest(path)] if path and os.path.isfile(path) else []


class Journal:
    """The records of the files that runs with the same settings have finished.

    Args:
        folder: The run's output folder.
        settings: JSON data that holds all that the records depend on, beside the file.
    """

    def __init__(self, folder: str | os.PathLike[str], settings: Any) -> None:
        self._folder, self._settings = Path(folder, FOLDER), settings

    def _entry(self, source: Source) -> Path | None:
        with suppress(OSError):
            if source.path and not source.error:
                stat, where = os.stat(source.path), os.path.abspath(source.path)
                about = source.path, where, source.camera, stat.st_size, stat.st_mtime_ns
                text = json.dumps([VERSION, self._settings, *about], sort_keys=True)
                key = hashlib.sha256(text.encode()).hexdigest()[:32]
                return self._folder / key[:2] / f"{key}.jsonl"
        return None

    def resumed(
        self,
        sources: Sequence[Source],
        run: Callable[[list[Source]], Generator[Item, None, None]],
        record: Callable[[Any], Record],
        empty: Record,
        say: Callable[[str], None],
    ) -> Generator[Item, None, None]:
        """Yield the items of all the sources in order, and run only those that are not finished.

        Args:
            sources: The files.
            run: Yields the items of some of them, as `Job.run` does.
            record: Makes a result's record.
            empty: The record of a failure, before its path, status and error are added.
            say: Is told how many files were finished.
        """
        entries = {source: self._entry(source) for source in sources}
        done = {source: path for source, path in entries.items() if path and _is_whole(path)}
        if done:
            say(f"{len(done):,} of {len(sources):,} files were finished before")
        with closing(run([source for source in sources if source not in done])) as items:
            ahead: list[Item] = []

            def own(source: Source) -> Iterator[Item]:
                while item := ahead.pop() if ahead else next(items, None):
                    if source_of(item) is not source:
                        return ahead.append(item)
                    yield item

            for source in sources:
                if source in done:
                    yield from (Recorded.item(source, each) for each in _records(done[source]))
                else:
                    yield from self._kept(source, entries[source], own(source), record, empty)

    def _kept(
        self,
        source: Source,
        entry: Path | None,
        items: Iterator[Item],
        record: Callable[[Any], Record],
        empty: Record,
    ) -> Iterator[Item]:
        with partial_path(entry or self._folder / "failed") as partial:
            with partial.open("w", encoding="utf-8") as file:
                for item in items:
                    yield item
                    if isinstance(item, Failure):
                        entry, failure = None, {"status": FAILED, "error": str(item.error)}
                        yield Recorded.item(source, {"path": source.path, **empty, **failure})
                    else:
                        file.write(json.dumps(record(item[1])) + "\n")
                file.write(json.dumps({"version": VERSION}))
            if entry:
                partial.replace(entry)


def _is_whole(entry: Path) -> bool:
    """The version comes last, so an entry that a power cut has shortened lacks it."""
    end = json.dumps({"version": VERSION}).encode()
    with suppress(OSError), entry.open("rb") as file:
        file.seek(-len(end), os.SEEK_END)
        return file.read() == end
    return False


def _records(entry: Path) -> Iterator[Record]:
    with entry.open(encoding="utf-8") as file:
        yield from (json.loads(line) for line in file if line.endswith("\n"))
