"""The shapes of the API's answers, for its OpenAPI description. The records are made elsewhere."""

from typing import Literal

from pydantic import BaseModel, Field


class ZoneCount(BaseModel):
    """The people in one zone. The figures are null while the camera has no count."""

    count: float | None
    per_m2: float | None
    low: int | None
    high: int | None
    capacity: int | None = Field(None, description="Given for a live camera.")


class _Upload(BaseModel):
    path: str = Field(description="The uploaded file's name.")
    frame: int | None = None
    time: float | None = Field(None, description="Seconds since a video's first frame.")
    status: str
    view: str | None = None


class CountRecord(_Upload):
    """A photo's or a frame's count, as `mmdgcl count --json` prints it."""

    count: float
    low: int | None = Field(description="With `high`, the count's 90% range.")
    high: int | None
    zones: dict[str, ZoneCount] = {}
    points: list[tuple[float, float]] = []


class Box(BaseModel):
    """One bounding box."""

    name: str = Field(alias="class")
    score: float
    bbox: tuple[float, float, float, float] = Field(description="x, y, width and height in pixels.")


class DetectRecord(_Upload):
    """A photo's or a frame's boxes, as `mmdgcl detect --json` prints them."""

    count: int = Field(
        description="The boxes that reach the detector's threshold. They come first."
    )
    width: int
    height: int
    classes: list[str]
    boxes: list[Box]
    version: int
    zones: dict[str, dict[str, float | None]] = Field({}, description="Each `count` and `per_m2`.")


class LineTotals(BaseModel):
    """Today's crossings of a line. Unless `status` is ok, crossings are being missed."""

    entries: int = Field(alias="in")
    exits: int = Field(alias="out")
    status: str


class CameraState(BaseModel):
    """A camera's latest observation. Its count is null, never 0, when it shows no scene."""

    camera: str
    path: str = Field(description="Its scheme and host.")
    clock: str | None
    status: str
    problem: str | None
    count: float | None
    low: int | None
    high: int | None
    zones: dict[str, ZoneCount]
    lines: dict[str, LineTotals]


class Series(BaseModel):
    """One figure for each span of a timeline, which is null where nothing was counted."""

    camera: str
    kind: Literal["view", "zone", "line"]
    name: str
    mean: list[float | None] = []
    peak: list[float | None] = []
    entries: list[int | None] = []
    exits: list[int | None] = []


class Timeline(BaseModel):
    """Occupancy and entries over time."""

    step: int = Field(description="The seconds of each span.")
    times: list[int] = Field(description="The start of each span, in seconds since 1970.")
    series: list[Series]


class DaySummary(BaseModel):
    """One day of a view, zone or line, as `mmdgcl report --json` prints it."""

    date: str
    camera: str
    zone: str | None
    line: str | None
    mean: float | None
    peak: float | None
    peak_time: str | None
    hours_counted: float
    minutes_over_capacity: float | None
    entries: int | None
    exits: int | None


class Alert(BaseModel):
    """An alert as it was raised or cleared. The webhook gets the same."""

    version: int
    id: str
    kind: Literal["capacity", "camera"]
    state: Literal["raised", "cleared"]
    clock: str
    camera: str
    status: str
    zone: str | None
    count: float | None
    capacity: int | None
    message: str


class Alerts(BaseModel):
    """The alerts that hold now, and the last hundred changes."""

    active: list[Alert]
    recent: list[Alert]


class Health(BaseModel):
    """Whether the server does its work. A camera that is down does not make it unhealthy."""

    status: Literal["ok", "failing"]
    version: str
    problems: dict[str, str]
    cameras: dict[str, str]
