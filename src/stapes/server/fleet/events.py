"""What happened to a sensor, recorded and queued for every channel in the transaction that caused it."""

import html
import time
from typing import Any, Protocol

from sqlalchemy import Connection, insert, literal, select

from stapes.server.db.schema import AnyRow, channels, deliveries, events
from stapes.server.text import iso
from stapes.tasks.monitor import Severity

# The kinds that people are told of, each with its headline. Any other kind only updates MQTT's states.
HEADLINES = {
    "alarm": "alarm",
    "acknowledged": "alarm acknowledged",
    "alarm_ended": "alarm ended",
    "silent": "silent",
    "no_data": "no data",
    "resumed": "heard again",
    "noise_limit": "over its noise limit",
}
# An alarm that grows or changes is an `alarm` event again, so that whatever calls people for one calls again.
_CHANGES = {"raised": " ({})", "escalated": " (now {})", "changed": " ({}, with a new finding)"}
_OF_AN_ALARM = (
    *("id", "score", "threshold", "explanation", "clips", "outcome"),
    *("severity", "diagnosis", "evidence"),
)


class Subject(Protocol):
    id: int
    name: str
    severity: Severity


def record_event(
    connection: Connection,
    sensor: Subject,
    kind: str,
    detail: str = "",
    alarm: "AnyRow | None" = None,
    **more: Any,
) -> None:
    now, headline = time.time(), HEADLINES.get(kind, kind)
    if kind == "alarm":
        headline += _CHANGES[more["change"]].format(sensor.severity)
    text = ": ".join(filter(None, [sensor.name, headline, detail]))
    message: dict[str, Any] = {
        "event": kind,
        "time": iso(now),
        "sensor": sensor.name,
        "sensor_id": sensor.id,
        "severity": sensor.severity,
        "detail": detail,
        "text": html.escape(text, quote=False),  # Chat programs read <...> as a link or a mention.
        **more,
    }
    if alarm is not None:
        message["alarm"] = {name: getattr(alarm, name) for name in _OF_AN_ALARM}
        message["alarm"] |= {"started_at": iso(alarm.started_at), "last_at": iso(alarm.last_at)}
    event = {"sensor_id": sensor.id, "time": now, "kind": kind, "message": message}
    event_id = connection.scalar(insert(events).returning(events.c.id), event)
    # The lock keeps a channel from being removed before this commits.
    wanting = select(channels.c.id, literal(event_id)).with_for_update(read=True, key_share=True)
    if kind not in HEADLINES:
        wanting = wanting.where(channels.c.kind == "mqtt")
    connection.execute(insert(deliveries).from_select(["channel_id", "event_id"], wanting))
