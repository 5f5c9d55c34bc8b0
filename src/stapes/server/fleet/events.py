"""What happened to a sensor, recorded and queued for every channel in the transaction that caused it."""

import html
import time
from typing import Any, Protocol

from sqlalchemy import Connection, insert, select

from stapes.server.db.schema import AnyRow, channels, deliveries, events
from stapes.server.text import inert, iso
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
    "server_trouble": "the server needs attention",
    "server_recovered": "the server is well again",
    "test": "a test",
}
# An alarm that grows or changes is an `alarm` event again, so that whatever calls people for one calls again.
_CHANGES = {"raised": " ({})", "escalated": " (now {})", "changed": " ({}, with a new finding)"}
_CHANGES |= {"unmuted": " ({}, still open after a mute)"}
_OF_AN_ALARM = (
    *("id", "score", "threshold", "explanation", "clips", "outcome"),
    *("severity", "diagnosis", "evidence"),
)
_ROUTES = select(*channels.c["id", "kind", "group_names", "least_severity"])


class Subject(Protocol):
    id: int
    name: str
    group_name: str | None
    muted_at: float | None
    severity: Severity


def record_event(
    connection: Connection,
    sensor: Subject,
    kind: str,
    detail: str = "",
    alarm: "AnyRow | None" = None,
    **more: Any,
) -> None:
    now = time.time()
    subject = {"sensor": sensor.name, "sensor_id": sensor.id, "group": sensor.group_name}
    message = _message(kind, now, sensor.severity, detail, subject | more)
    if is_held := _is_held(sensor, kind, alarm):
        message["muted"] = True
    if alarm is not None:
        message["alarm"] = {name: getattr(alarm, name) for name in _OF_AN_ALARM}
        message["alarm"] |= {"started_at": iso(alarm.started_at), "last_at": iso(alarm.last_at)}
    event = {"sensor_id": sensor.id, "time": now, "kind": kind, "message": message}
    event_id = connection.scalar(insert(events).returning(events.c.id), event)
    # The lock keeps a channel from being removed before this commits.
    routes = connection.execute(_ROUTES.with_for_update(read=True, key_share=True))
    # An alarm's end goes to all who were told of it at its worst.
    is_danger = alarm is not None and (alarm.danger_at is not None or alarm.severity == Severity.DANGER)
    severity = Severity.DANGER if is_danger else Severity.WARNING
    wanting = [
        {"channel_id": route.id, "event_id": event_id}
        for route in routes
        if route.kind == "mqtt" or (kind in HEADLINES and not is_held and _takes(route, sensor, severity))
    ]
    if wanting:
        connection.execute(insert(deliveries), wanting)


def server_message(kind: str, severity: Severity, detail: str) -> dict[str, Any]:
    """Of the server itself. It is not recorded."""
    return _message(
        kind, time.time(), severity, detail, dict.fromkeys(("id", "sensor", "sensor_id", "group"))
    )


def headline_of(message: dict[str, Any]) -> str:
    change = _CHANGES.get(message.get("change", ""), "") if message["event"] == "alarm" else ""
    return HEADLINES.get(message["event"], "") + change.format(message.get("severity"))


def _message(kind: str, now: float, severity: Severity, detail: str, more: dict[str, Any]) -> dict[str, Any]:
    message = {"event": kind, "time": iso(now), "severity": severity, "detail": detail, **more}
    text = ": ".join(filter(None, [message["sensor"] or "Stapes", headline_of(message) or kind, detail]))
    # Chat programs read <...> as a link or a mention.
    return message | {"text": html.escape(inert(text), quote=False)}


def _is_held(sensor: Subject, kind: str, alarm: "AnyRow | None") -> bool:
    """A mute holds back all but the good news of an alarm that people were told of before it."""
    if sensor.muted_at is None:
        return False
    return kind == "alarm" or alarm is None or alarm.raised_at >= sensor.muted_at


def _takes(route: AnyRow, sensor: Subject, severity: Severity) -> bool:
    groups = {name.casefold() for name in route.group_names or ()}
    in_group = not groups or (sensor.group_name or "").casefold() in groups
    return in_group and severity.rank >= route.least_severity.rank
