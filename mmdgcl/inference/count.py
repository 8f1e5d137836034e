"""Counting people in photos, videos, arrays and live cameras."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from mmdgcl.accel.reuse import Memory
from mmdgcl.functional.count_range import CountRange, rounded
from mmdgcl.functional.polygons import outside
from mmdgcl.inference.base import SPAN_SECONDS, MediaInferencer, SourceState, ZonesArgument
from mmdgcl.inference.counting_engine import CountingEngine, SizeRange, Weights
from mmdgcl.inference.results import Record, Result, short, zone_records, zone_rows
from mmdgcl.io.records import Format
from mmdgcl.io.zones import View
from mmdgcl.structures import CountMap, ZoneCount

_ZONE_KEYS = ("count", "per_m2", "low", "high")


@dataclass(eq=False, kw_only=True)
class CountResult(Result):
    """The people in one photo or frame. The maps are made when they are first asked for.

    It also has the attributes of `Result`: `path`, `frame`, `time`, `status` and `size_hw`.

    Attributes:
        count: The estimated number of people, outside any excluded areas.
        low: The lower end of the count's 90% range. None if the weights have no calibration.
        high: Its upper end.
    """

    count: float = field(init=False)
    low: int | None = field(init=False)
    high: int | None = field(init=False)
    _map: CountMap = field(repr=False)
    _range: CountRange | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        excludes = self.view and self.view.excluded
        self.count = float(self.density.sum(dtype=np.float64)) if excludes else self._map.count
        self.low, self.high = self._bounds(self.count)

    @cached_property
    def zones(self) -> dict[str, ZoneCount]:
        """The `count`, `low`, `high` and `per_m2` of each zone, by its name."""
        zones = self.masks.counts(self.density) if self.masks else {}
        for name, zone in zones.items():
            low, high = self._bounds(zone.count)
            zones[name] = replace(zone, low=low, high=high)
        return zones

    @cached_property
    def density(self) -> np.ndarray:
        """The density map, float32 people per pixel of the upright image; it sums to `count`."""
        density = self._map.density()
        if self.masks:
            density[self.masks.excluded] = 0
        return density

    @cached_property
    def points(self) -> np.ndarray:
        """Head positions, as (N, 2) xy in pixels of the upright image."""
        points = self._map.points()
        return outside(points, self.masks.excluded) if self.masks else points

    def record(self, points: bool = False) -> Record:
        """Return the result as JSON data.

        Args:
            points: Add the head positions, as `--points` does.

        Returns:
            The object that `mmdgcl count --json` prints.
        """
        record = super().record() | {"count": short(self.count), "status": self.status}
        record |= {"low": self.low, "high": self.high}
        record |= zone_records(self.view, self.zones, _ZONE_KEYS)
        return record | ({"points": self.points.astype(float).round(1).tolist()} if points else {})

    def draw(self, image: np.ndarray, extras: Collection[str] = ()) -> np.ndarray:
        """Draw the result, as `--overlay` does.

        Args:
            image: The upright RGB photo or frame that was analysed.
            extras: With "points" in it, the heads are drawn too.

        Returns:
            A copy of the image with the density map, the zones and the count.
        """
        from mmdgcl.visualization.density import draw_density, draw_points
        from mmdgcl.visualization.zones import draw_zones

        picture = draw_density(image, self.density)
        if self.view:
            texts = {name: self._in_words(zone.count) for name, zone in self.zones.items()}
            picture = draw_zones(picture, self.view, texts)
        if "points" in extras:
            picture = draw_points(picture, self.points)
        return self._captioned(picture, f"Count: {self._in_words(self.count)}")

    def text(self, kind: str, header: bool) -> Iterator[str]:
        """Yield the lines of a CSV file of the head positions."""
        if header:
            yield "x,y\n" if self.time is None else "frame,time,x,y\n"
        when = "" if self.time is None else f"{self.frame},{self.time:.3f},"
        yield from (f"{when}{x:.1f},{y:.1f}\n" for x, y in self.points)

    def _bounds(self, count: float) -> tuple[int, int] | tuple[None, None]:
        return self._range.bounds(count) if self._range else (None, None)

    def _in_words(self, count: float) -> str:
        if self._range is None:
            return f"{count:.1f}"
        return "{} ({} to {})".format(*rounded(count, *self._range.bounds(count)))


class CountInferencer(MediaInferencer[CountResult]):
    """Counts people in photos, videos and live cameras.

    Args:
        weights: A checkpoint of ours or of the MPCount authors; by default the bundled counter.
        precision: "fp32", "bf16", "int8" on a CPU, or "auto" for both where bf16 is native.
        device: Such as "cpu" or "cuda:0"; by default a GPU if there is one.
        size_range: The (min, max) to which an image's short side is brought, or "full" for no
            resizing. By default the model chooses. With one, counts have no `low` and `high`.
        zones: A zones file, a LabelMe file, or a folder of LabelMe files named after the cameras.
        optimize: Whether to rewrite the model for speed. False runs plain torch.
        reuse: In videos and cameras, on a CPU, count again only where the picture has changed.

    Raises:
        InputError: The weights or zones cannot be read, or a setting is unknown.

    Example:
        >>> (result,) = CountInferencer()("photo.jpg")
        >>> result.count, result.low, result.high
    """

    def __init__(
        self,
        weights: Weights = None,
        precision: str = "auto",
        device: str | None = None,
        size_range: SizeRange = None,
        zones: ZonesArgument = None,
        *,
        optimize: bool = True,
        reuse: bool = True,
    ) -> None:
        self.engine = CountingEngine(weights, precision, device, size_range, optimize)
        self.reuse = reuse and optimize and self.engine.device.type == "cpu"
        super().__init__(self.engine.device, zones)

    def _run(self, images: Sequence[np.ndarray]) -> list[CountMap]:
        return self.engine.count_all(images)

    def _run_next(self, image: np.ndarray, state: SourceState) -> CountMap:
        if not (self.reuse and state.moving):
            return self.engine(image)
        span = state.clock // SPAN_SECONDS
        if state.own is None or state.own[0] != span:
            state.own = span, Memory()
        return state.own[1](self.engine, image)

    def _result(self, output: CountMap, state: SourceState, **about: Any) -> CountResult:
        stored = self.engine.count_range
        spread = stored.for_image(output.count, output.disagreement) if stored else None
        return CountResult(_map=output, _range=spread, **about)

    def empty_record(self, view: View | None) -> Record:
        return dict.fromkeys(("count", "status", "low", "high")) | zone_records(
            view, {}, _ZONE_KEYS
        )

    def columns(self, format: Format) -> dict[str, str]:
        """Return the columns of `rows`, as `RecordWriter` takes them."""
        whole = format == "table" and self.engine.count_range
        bounds = {"low": "d", "high": "d"}
        columns = {"count": "d", **bounds} if whole else {"count": ".1f"}
        if self.zones:
            columns = {"zone": "<16", **columns, "per_m2": "g" if whole else ".2f"}
        last = ({"view": ""} if self.zones else {}) | bounds
        return columns | {"status": "<11"} | (last if format == "csv" else {})

    def rows(self, record: Record, format: Format) -> list[Record]:
        """Return a record's rows. Those of a table have no more digits than the range supports."""
        rows = [record] if format == "json" else zone_rows(record)
        if format == "table" and self.engine.count_range and record["count"] is not None:
            for row in rows:
                row["count"], row["low"], row["high"] = rounded(
                    row["count"], row["low"], row["high"]
                )
                row["per_m2"] = row.get("per_m2") and float(f"{row['per_m2']:.2g}")
        return rows
