"""Prometheus metrics. A camera with no count has no `mmdgcl_people` sample, rather than 0."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from mmdgcl.io.media.frame_status import OK
from mmdgcl.serve.venue import Venue

_OF_A_ZONE = {
    "count": ("people", "People in a camera's whole view (an empty zone) or in a zone."),
    "low": ("people_low", "The lower end of the count's 90% range."),
    "high": ("people_high", "The upper end of the count's 90% range."),
    "per_m2": ("people_per_square_meter", "Crowd density in a zone that states its area."),
    "capacity": ("capacity", "A zone's capacity."),
}


class Metrics(Collector):
    """A registry of its own, whose figures are read from the venue at each scrape."""

    def __init__(self, venue: Venue) -> None:
        self._venue, self.registry = venue, CollectorRegistry()
        self.responses = Counter(
            "mmdgcl_http_responses", "Answers by status.", ["code"], registry=self.registry
        )
        self.upload_seconds = Histogram(
            "mmdgcl_upload_seconds", "The latency of counting an upload.", registry=self.registry
        )
        ProcessCollector(registry=self.registry)
        self.registry.register(self)

    def collect(self) -> Iterator[Metric]:
        """Yield the cameras' and the server's present figures."""
        monitor = self._venue.monitor
        figures = {k: _gauge(*about, "camera", "zone") for k, about in _OF_A_ZONE.items()}
        up = _gauge("camera_up", "1 if the camera's status is ok.", "camera")
        crossings = CounterMetricFamily(
            "mmdgcl_crossings", "Crossings since midnight.", labels=["camera", "line", "direction"]
        )
        for state in self._venue.states():
            camera = state["camera"]
            up.add_metric([camera], state["status"] == OK)
            for zone, found in {"": state, **state["zones"]}.items():
                for key, gauge in figures.items():
                    if found.get(key) is not None:
                        gauge.add_metric([camera, zone], found[key])
            for line, totals in state["lines"].items():
                for way in ("in", "out"):
                    crossings.add_metric([camera, line, way], totals[way])
        alerts = _gauge("alert", "1 for each active alert.", "kind", "camera", "zone")
        for alert in monitor.alerts.active.values():
            alerts.add_metric([alert["kind"], alert["camera"], alert["zone"] or ""], 1)
        yield from (up, *figures.values(), crossings, alerts)
        if history := monitor.history:
            about = "Rows that wait for space on the disk."
            yield GaugeMetricFamily("mmdgcl_history_waiting_rows", about, history.waiting)
            yield CounterMetricFamily("mmdgcl_history_lost_rows", "Rows given up.", history.lost)
        if webhook := monitor.webhook:
            yield CounterMetricFamily("mmdgcl_webhook_dropped", "Alerts given up.", webhook.dropped)


def _gauge(name: str, about: str, *labels: str) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"mmdgcl_{name}", about, labels=labels)
