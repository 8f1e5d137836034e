"""Alerts on counts that are written out by hand, a second apart."""

from datetime import datetime

import pytest
from fixtures.server import receiver, until

from mmdgcl.serve import alerts
from mmdgcl.serve.alerts import Alerts, Webhook


def changes(counts, hold=3, capacity=100):
    found = []
    follower = Alerts(hold, found.append)
    for second, count in enumerate(counts):
        clock = datetime(2026, 5, 1, 10, 0, second).isoformat()
        status = "offline" if count is None else "ok"
        record = {"camera": "a", "clock": clock, "status": status}
        follower.observe(record | {"zones": {"bar": {"count": count}}}, {"bar": capacity})
    return [(int(each["clock"][-2:]), each["kind"], each["state"]) for each in found]


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ([50, 150, 150, 50, 50, 150, 50, None, 50], []),
        ([101, 90] * 20, []),
        ([100] * 10, []),
        ([150] * 10 + [50] * 5, [(3, "capacity", "raised"), (13, "capacity", "cleared")]),
        ([150, 150, 50] * 4, [(7, "capacity", "raised")]),
        ([150] * 4 + [97] * 10, [(3, "capacity", "raised")]),
        (
            [150] * 4 + [None] * 10 + [150] * 4,
            [(3, "capacity", "raised"), (7, "camera", "raised"), (17, "camera", "cleared")],
        ),
    ],
    ids=["spikes", "flicker", "full", "over", "mostly over", "just under", "offline is not empty"],
)
def test_debouncing(counts, expected):
    assert changes(counts) == expected


def test_the_webhook_tries_again_in_order_and_keeps_its_address_secret(monkeypatch):
    monkeypatch.setattr(alerts, "RETRY_SECONDS", (0.01, 0.01))
    told = []
    with receiver([503, 429, 200, 500, 500, 500, 302]) as server:
        hook = Webhook(server.address, told.append)
        for message in ("<b>", "given up", "redirected", "last"):
            hook.send({"message": message})
        until(lambda: len(server.alerts) == 2 and not hook.problem)
        hook.close()
    assert [each["text"] for each in server.alerts] == ["&lt;b&gt;", "last"]
    assert (len(server.tries), hook.dropped) == (8, 2) and told and "secret" not in str(told)
