"""Prometheus metrics. All but the server's own health are read from the database, and so are shared."""

import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import get_args

from fastapi import APIRouter, Request, Response
from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from sqlalchemy import Connection, Integer, func, select, text, type_coerce

from stapes.server.db.rollups import hour_of
from stapes.server.db.schema import (
    State,
    alarms,
    clips,
    contacts,
    deliveries,
    frame_counts,
    hours,
    sensors,
    undelivered,
)
from stapes.server.fleet import coverage
from stapes.server.health.watchdog import TROUBLE_KINDS, Trouble
from stapes.server.storage.growth import Growth, growth_of
from stapes.server.web.dependencies import Db, Reader, troubles_of
from stapes.tasks.monitor import Severity
from stapes.util.units import HOUR

router = APIRouter(tags=["metrics"])

_LAST_HOUR = "in the last whole hour, by the clips' own times"
# A gauge for each sensor that has a value: its column, and what it means.
_BY_SENSOR = {
    "severity": (
        type_coerce(sensors.c.severity, Integer).label("rank"),
        "0 none, 1 notice, 2 warning, 3 danger",
    ),
    "alarm": (alarms.c.id.is_not(None), "1 while an alarm is open, whatever the state"),
    "alarm_acknowledged": (alarms.c.acknowledged_at.is_not(None), "1 if the open alarm is acknowledged"),
    "score": (sensors.c.score, "The latest clip's score"),
    "threshold": (sensors.c.threshold, "The score above which a clip is flagged"),
    "level_dbfs": (sensors.c.level, "The latest clip's level"),
    "level_db_spl": (sensors.c.level + sensors.c.calibration, "The same, if the sensor is calibrated"),
    "laeq_dbfs": (sensors.c.laeq, "The latest clip's A-weighted level"),
    "laeq_db_spl": (sensors.c.laeq + sensors.c.calibration, "The same, if the sensor is calibrated"),
    "last_seen_timestamp_seconds": (contacts.c.seen_at, "When it last reported"),
    "received_frames": (frame_counts.c.received_frames, "LoRaWAN uplinks so far, on all ports"),
    "lost_frames": (frame_counts.c.lost_frames, "Gaps in its frame counter so far. A late frame lowers it"),
    "hour_clips": (func.coalesce(hours.c.clips, 0), f"Clips {_LAST_HOUR}"),
    "hour_bytes": (func.coalesce(hours.c.bytes, 0), f"Bytes of packets {_LAST_HOUR}"),
}
_COUNTS = {
    "pending_clips": (select(func.count()).select_from(clips).where(text("pending")), "Clips not yet scored"),
    "queued_notifications": (select(func.count()).select_from(deliveries), "Events not yet delivered"),
    "undelivered_notifications": (select(func.count()).select_from(undelivered), "Events given up on"),
}


@dataclass
class _Fleet(Collector):
    connection: Connection

    def collect(self) -> Iterator[Metric]:
        last_hour = (hours.c.sensor_id == sensors.c.id) & (hours.c.hour == hour_of(time.time()) - HOUR)
        joined = sensors.outerjoin(contacts).outerjoin(frame_counts)
        joined = joined.outerjoin(alarms, alarms.c.id == sensors.c.alarm_id)
        query = select(sensors.c.name, coverage.STATE, *(column for column, _ in _BY_SENSOR.values()))
        rows = self.connection.execute(query.select_from(joined.outerjoin(hours, last_hour))).all()

        totals = GaugeMetricFamily("stapes_sensors", "Sensors in each state", labels=["state"])
        counts = Counter(state for _, state, *_ in rows)
        for state in get_args(State):
            totals.add_metric([state], counts[state])
        yield totals
        totals = GaugeMetricFamily("stapes_severities", "Sensors of each severity", labels=["severity"])
        ranks = Counter(row.rank for row in rows)
        for severity in Severity:
            totals.add_metric([severity], ranks[severity.rank])
        yield totals
        for name, (count, meaning) in _COUNTS.items():
            yield GaugeMetricFamily(f"stapes_{name}", meaning, self.connection.scalar(count))

        states = GaugeMetricFamily(
            "stapes_sensor_state", "1 for its present state", labels=["sensor", "state"]
        )
        for sensor, state, *_ in rows:
            states.add_metric([sensor, state], 1)
        yield states
        for at, (name, (_, meaning)) in enumerate(_BY_SENSOR.items(), 2):
            gauge = GaugeMetricFamily(f"stapes_sensor_{name}", meaning, labels=["sensor"])
            for row in rows:
                if row[at] is not None:
                    gauge.add_metric([row[0]], float(row[at]))
            yield gauge


@dataclass
class _Server(Collector):
    troubles: list[Trouble]
    growth: Growth

    def collect(self) -> Iterator[Metric]:
        gauge = GaugeMetricFamily("stapes_server_trouble", "1 while it lasts", labels=["kind"])
        for kind in TROUBLE_KINDS:
            gauge.add_metric([kind], float(any(trouble.kind == kind for trouble in self.troubles)))
        yield gauge
        for name, meaning, value in (
            ("database_bytes", "What the database holds", self.growth.used_bytes),
            ("database_daily_growth_bytes", "A day's growth, over up to a week", self.growth.bytes_a_day),
            ("disk_free_bytes", "Room left for the database", self.growth.free_bytes),
            ("disk_days_left", "Until the disk is full, at that rate", self.growth.days_left),
        ):
            if value is not None:
                yield GaugeMetricFamily(f"stapes_{name}", meaning, value)


@router.get("/metrics", response_class=Response)
def metrics(request: Request, db: Db, _: Reader) -> Response:
    """In Prometheus's text format."""
    with db.read() as connection:
        fleet = generate_latest(_Fleet(connection))
    server = generate_latest(_Server(troubles_of(request), growth_of(db, time.time())))
    return Response(fleet + server, media_type="text/plain; version=0.0.4")
