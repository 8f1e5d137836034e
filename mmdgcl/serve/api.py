"""The HTTP API. A request names cameras and days, and never a path or an address."""

from contextlib import suppress
from datetime import date
from typing import Annotated, Any, Literal

from anyio import from_thread
from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response, UploadFile
from fastapi import Form as FormField
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from mmdgcl import __version__
from mmdgcl.errors import InputError
from mmdgcl.io.history import summary
from mmdgcl.io.history.store import reading
from mmdgcl.serve import schemas
from mmdgcl.serve.metrics import Metrics
from mmdgcl.serve.pictures import Overlay, render
from mmdgcl.serve.uploads import Counted, count_upload, uploads_as_csv
from mmdgcl.serve.venue import Venue

router = APIRouter()


async def _venue(request: Request) -> Venue:
    return request.app.state.venue


TheVenue = Annotated[Venue, Depends(_venue)]


async def _known_camera(name: str, venue: TheVenue) -> str:
    if name not in venue.cameras:
        raise HTTPException(404, "no such camera; /api/cameras lists them")
    return name


async def _people(
    venue: TheVenue,
    people: Annotated[bool, Query(description="Show the picture itself, not a grid.")] = False,
) -> bool:
    if people and venue.settings.hide_people:
        raise HTTPException(403, "this server was started with --hide-people")
    return people


async def _days(
    first: Annotated[date | None, Query(alias="from", description="By default `to`.")] = None,
    last: Annotated[date | None, Query(alias="to", description="By default today.")] = None,
) -> tuple[date, date]:
    return first or last or date.today(), last or date.today()


CameraName = Annotated[str, Depends(_known_camera)]
People = Annotated[bool, Depends(_people)]
Days = Annotated[tuple[date, date], Depends(_days)]
Format = Literal["json", "csv"]
ZonesOf = Annotated[str | None, FormField(description="The camera whose zones apply.")]
Every = Annotated[str, FormField(description="Of a video: every Nth frame (10), or a time (2s).")]
_JPEG: dict[str, Any] = {
    "response_class": Response,
    "responses": {200: {"content": {"image/jpeg": {}}}},
}


def _count(request: Request, model: Any, file: UploadFile, **options: Any) -> Counted:
    def stop_if_gone(share: float) -> None:
        if share < 1 and from_thread.run(request.is_disconnected):
            raise HTTPException(400, "the client has gone")

    with request.app.state.metrics.upload_seconds.time():
        name, data = file.filename or "upload", file.file.read()
        return count_upload(model, name, data, progress=stop_if_gone, **options)


def _csv(text: str, name: str) -> Response:
    disposition = {"content-disposition": f'attachment; filename="{name}"'}
    return Response(text, media_type="text/csv", headers=disposition)


def _records(counted: Counted, format: Format = "json") -> Response:
    if counted.problem:
        return JSONResponse({"detail": counted.problem, "records": counted.records}, 422)
    if format == "csv":
        return _csv(uploads_as_csv([counted]), "counts.csv")
    return JSONResponse(counted.records if counted.is_video else counted.records[0])


@router.post("/api/count", response_model=schemas.CountRecord | list[schemas.CountRecord])
def count(
    request: Request,
    venue: TheVenue,
    file: UploadFile,
    camera: ZonesOf = None,
    every: Every = "1s",
    points: Annotated[bool, FormField(description="Add the head positions.")] = False,
    format: Format = "json",
) -> Response:
    """Count a photo, which gives one record, or a video, which gives a list of them."""
    counter = venue.counter_for(camera)
    counted = _count(request, counter, file, camera=camera, every=every, points=points)
    return _records(counted, format)


@router.post("/api/detect", response_model=schemas.DetectRecord | list[schemas.DetectRecord])
def detect(
    request: Request, venue: TheVenue, file: UploadFile, camera: ZonesOf = None, every: Every = "1s"
) -> Response:
    """Find the bounding boxes in a photo, which gives one record, or in a video's frames."""
    found = _count(request, venue.detector_for(camera), file, camera=camera, every=every)
    return _records(found)


@router.post("/api/overlay", **_JPEG)
def overlay(
    request: Request,
    venue: TheVenue,
    file: UploadFile,
    people: People,
    camera: ZonesOf = None,
    every: Every = "1s",
) -> Response:
    """Draw the density map and the count of a photo, or of a video's busiest frame."""
    counted = _count(request, venue.counter_for(camera), file, camera=camera, every=every)
    if counted.problem or not counted.busiest:
        raise HTTPException(422, counted.problem)
    return Response(render(*counted.busiest, people, "all"), media_type="image/jpeg")


@router.get("/api/cameras", response_model=list[schemas.CameraState])
async def cameras(venue: TheVenue) -> Response:
    """List each camera's latest count, zones and lines."""
    return JSONResponse(venue.states())


@router.get("/api/cameras/{name}", response_model=schemas.CameraState)
async def camera(name: CameraName, venue: TheVenue) -> Response:
    """Get one camera's latest count, zones and lines."""
    return JSONResponse(venue.monitor.state(venue.cameras[name]))


@router.get("/api/cameras/{name}/picture", **_JPEG)
def picture(
    name: CameraName, venue: TheVenue, people: People, overlay: Overlay = "all"
) -> Response:
    """Draw one camera's latest result."""
    if (jpeg := venue.picture(name, people, overlay)) is None:
        raise HTTPException(503, "the camera has no picture now", {"retry-after": "2"})
    return Response(jpeg, media_type="image/jpeg")


@router.get("/api/history", response_model=schemas.Timeline)
def history(venue: TheVenue, days: Days, camera: str | None = None) -> Response:
    """Get occupancy and entries over some days, with null in the gaps."""
    with reading(venue.settings.history_path) as db:
        return JSONResponse(summary.timeline(db, *days, camera))


@router.get("/api/summary", response_model=list[schemas.DaySummary])
def daily_summary(
    venue: TheVenue, days: Days, camera: str | None = None, format: Format = "json"
) -> Response:
    """Get each day's mean, peak, hours counted and entries."""
    with reading(venue.settings.history_path) as db:
        rows = summary.daily_summary(db, *days, camera)
    if format == "csv":
        return _csv(summary.as_csv(rows, summary.SUMMARY_COLUMNS), f"summary-{days[1]}.csv")
    return JSONResponse(rows)


@router.get("/api/alerts", response_model=schemas.Alerts)
def alerts(venue: TheVenue) -> Response:
    """List the active alerts, and the recent ones."""
    recent = []
    with suppress(InputError), reading(venue.settings.history_path) as db:
        recent = summary.recent_alerts(db)
    return JSONResponse({"active": [*venue.monitor.alerts.active.values()], "recent": recent})


@router.get("/health", response_model=schemas.Health)
async def health(venue: TheVenue) -> Response:
    """Answer 200, or 503 while counting, tracking or writing the history fails."""
    problems = venue.monitor.problems()
    failing = bool(problems.keys() - {"webhook"})
    found = {"status": "failing" if failing else "ok", "version": __version__, "problems": problems}
    found["cameras"] = {state["camera"]: state["status"] for state in venue.states()}
    return JSONResponse(found, 503 if failing else 200)


@router.get("/metrics", response_class=Response)
async def metrics(request: Request) -> Response:
    """Get the metrics in Prometheus's text format."""
    found: Metrics = request.app.state.metrics
    return Response(generate_latest(found.registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)
