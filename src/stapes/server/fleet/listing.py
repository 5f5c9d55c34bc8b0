"""The fleet, worst first: the one order of every page, route and command that lists sensors."""

from sqlalchemy import case, func, select

from stapes.server.db.schema import alarms, contacts, frame_counts, sensors
from stapes.server.fleet import coverage

_NOT_AS_STORED = ("watch", "rescoring", *(column.name for column in coverage.STANDING))
_STATES = ("alarm", "no_data", "silent", "learning", "healthy", "listening")
_IS_IDLE_PHONE = (sensors.c.kind == "phone") & (sensors.c.state == "no_data")  # Volunteers come and go.
_EXCESS = func.coalesce(sensors.c.score - sensors.c.threshold, alarms.c.score - alarms.c.threshold)

WITH_ALARM = sensors.outerjoin(alarms, alarms.c.id == sensors.c.alarm_id)
WORST_FIRST = (
    sensors.c.severity.desc(),
    alarms.c.acknowledged_at.is_not(None),
    case((alarms.c.id.is_not(None), -_EXCESS), else_=0),
    case(
        (_IS_IDLE_PHONE, len(_STATES)),
        *((sensors.c.state == state, rank) for rank, state in enumerate(_STATES)),
    ),
)
LISTING = (
    select(
        *(column for column in sensors.c if column.name not in _NOT_AS_STORED),
        *coverage.STANDING,
        sensors.c.rescoring.is_not(None).label("scoring_history"),
        *alarms.c["acknowledged_at", "started_at", "diagnosis", "evidence"],
        *contacts.c["seen_at", "heartbeat"],
        *frame_counts.c["received_frames", "lost_frames"],
    )
    .select_from(
        WITH_ALARM.outerjoin(contacts, contacts.c.sensor_id == sensors.c.id).outerjoin(
            frame_counts, frame_counts.c.sensor_id == sensors.c.id
        )
    )
    .order_by(*WORST_FIRST, sensors.c.name)
)
