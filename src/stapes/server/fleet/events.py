"""What happened to a sensor, recorded and queued for every channel in the transaction that caused it."""

import html
import time
from typing import Any, Protocol

from sqlalchemy import Connection, insert, literal, select

from stapes.server.db.schema import AnyRow, channels, deliveries, events
from stapes.server.text import iso

# The kinds that people are told of, each with its headline. Any other kind only updates MQTT's states.
HEADLINES = {
    "alarm": "alarm",
    "acknowledged": "alarm acknowledged",
    "alarm_ended": "alarm ended",
    "silent": "silent",
    "no_data": "no data",
    "resumed": "heard again",
}


class Named(Protocol):
    id: int
    name: str


def record_event(
    connection: Connection, sensor: Named, kind: str, detail: str = "", alarm: "AnyRow | None" = None
) -> None:
    now = time.time()
    text = ": ".join(filter(None, [sensor.name, HEADLINES.get(kind, kind), detail]))
    message: dict[str, Any] = {
        "event": kind,
        "time": iso(now),
        "sensor": sensor.name,
        "sensor_id": sensor.id,
        "detail": detail,
        "text": html.escape(text, quote=False),  # Chat programs read <...> as a link or a mention.
    }
    if alarm is not None:
        kept = ("id", "score", "threshold", "explanation", "clips", "outcome")
        message["alarm"] = {name: getattr(alarm, name) for name in kept}
        message["alarm"] |= {"started_at": iso(alarm.started_at), "last_at": iso(alarm.last_at)}
    event = {"sensor_id": sensor.id, "time": now, "kind": kind, "message": message}
    event_id = connection.scalar(insert(events).returning(events.c.id), event)
    # The lock keeps a channel from being removed before this commits.
    wanting = select(channels.c.id, literal(event_id)).with_for_update(read=True, key_share=True)
    if kind not in HEADLINES:
        wanting = wanting.where(channels.c.kind == "mqtt")
    connection.execute(insert(deliveries).from_select(["channel_id", "event_id"], wanting))
