"""The tables. A change here needs a migration in `migrations/versions`, and a new `REVISION`.

Times are Unix seconds. Levels are dB against full scale: `sensors.calibration` is added only for display.
"""

from typing import Any, Literal, TypeAlias

from sqlalchemy import Row

from stapes.server.db.schema.access import (
    login_attempts,
    phone_files,
    phone_links,
    sessions,
    submissions,
    tokens,
    users,
)
from stapes.server.db.schema.fleet import (
    alarms,
    contacts,
    facts,
    frame_counts,
    log_entries,
    models,
    monitors,
    sensor_models,
    sensors,
)
from stapes.server.db.schema.notify import channels, deliveries, events, undelivered
from stapes.server.db.schema.parts import metadata
from stapes.server.db.schema.received import (
    air_readings,
    clip_blocks,
    clips,
    corrections,
    deleted_clips,
    deleted_frames,
    replays,
    set_aside,
    signed,
    stream_text,
    unsigned,
)
from stapes.server.db.schema.sums import hour_labels, hours, place_sums, quarter_sounds, quarters, span_sums

__all__ = [
    "REVISION",
    "AnyRow",
    "Assessment",
    "Scope",
    "State",
    "Task",
    "air_readings",
    "alarms",
    "channels",
    "clip_blocks",
    "clips",
    "contacts",
    "corrections",
    "deleted_clips",
    "deleted_frames",
    "deliveries",
    "events",
    "facts",
    "frame_counts",
    "hour_labels",
    "hours",
    "log_entries",
    "login_attempts",
    "metadata",
    "models",
    "monitors",
    "phone_files",
    "phone_links",
    "place_sums",
    "quarter_sounds",
    "quarters",
    "replays",
    "sensor_models",
    "sensors",
    "sessions",
    "set_aside",
    "signed",
    "span_sums",
    "stream_text",
    "submissions",
    "tokens",
    "undelivered",
    "unsigned",
    "users",
]

REVISION = "0011"

AnyRow: TypeAlias = "Row[*tuple[Any, ...]]"
State = Literal["learning", "healthy", "listening", "alarm", "silent", "no_data"]
Task = Literal["auto", "detect", "classify"]
Assessment = Literal["confirmed", "false", "repaired"]
Scope = Literal["sensor", "phone", "lorawan", "read", "admin"]
