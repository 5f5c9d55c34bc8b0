"""When a sensor counts as having no data."""

from collections.abc import Sequence

from sqlalchemy import Connection, func, select

from stapes.server.db.prepared import Prepared
from stapes.server.db.schema import AnyRow, contacts, sensors, tokens
from stapes.server.db.sets import among
from stapes.server.fleet.sensor_state import NOTHING_YET, RUN, UNHEARD
from stapes.util.units import DAY

MISSED = 3
"""So many intervals may pass in silence, since radio frames get lost."""
FIRST_GAP, LEAST_GAP = 8 * 3_600.0, 1_200.0
_LEAST_INTERVAL = 10

_QUIET = "the sensor has stopped reporting"
_STALLED = "the sensor reports, but gets no sound from its source"
_NO_CLIPS = "the sensor reports, but sends no usable clips"
_SET_ASIDE = "all that the sensor sends is being set aside"
_NO_TOKEN, _NO_LINK = "its token is revoked", "all its links are revoked"
_REASONS = (NOTHING_YET, UNHEARD, _QUIET, _STALLED, _NO_CLIPS, _SET_ASIDE, _NO_TOKEN, _NO_LINK)

_ALL_REVOKED = select((func.count() > 0) & (func.count() == func.count(tokens.c.revoked_at)))
_CONTACTS = select(
    *sensors.c["kind", "dev_eui", "interval", "state", "detail"],
    contacts,
    _ALL_REVOKED.where(tokens.c.sensor_id == sensors.c.id).scalar_subquery().label("is_revoked"),
).join_from(sensors, contacts)
_ALL, _SOME = Prepared(_CONTACTS), Prepared(lambda dialect: _CONTACTS.where(among(dialect, sensors.c.id)))


def next_gap(gap: float, pause: float) -> float:
    """The usual pause of a sensor that tells none. An outage at most doubles it, and time shrinks it."""
    return max(min(pause, 2 * gap), gap - max(pause, 0) / 4, LEAST_GAP)


def absences(
    connection: Connection, sensor_ids: Sequence[int], now: float, listening_since: float
) -> list[str]:
    """Why each sensor has no data, or nothing if it has."""
    rows = _SOME.all(connection, {"ids": sensor_ids}) if sensor_ids else []
    found = {row.sensor_id: _absence(row, now, listening_since) for row in rows}
    return [found.get(each, NOTHING_YET) for each in sensor_ids]


def changed_sensors(connection: Connection, now: float, listening_since: float) -> list[int]:
    """Those whose absence is no longer what their state says."""
    rows = _ALL.all(connection, {})
    return [row.sensor_id for row in rows if _absence(row, now, listening_since) != _said(row)]


def _said(row: AnyRow) -> str:
    return row.detail if row.state == "no_data" and row.detail in _REASONS else ""


def _absence(row: AnyRow, now: float, listening_since: float) -> str:
    if row.is_revoked and not row.dev_eui:  # A LoRaWAN device's uplinks need no token of its own.
        return _NO_LINK if row.kind == "phone" else _NO_TOKEN
    heartbeat = row.heartbeat or {}
    interval = row.interval
    if interval is None:
        interval = max(heartbeat["interval"], _LEAST_INTERVAL) if heartbeat else row.gap
    # While the server was down, nobody could report.
    since = 0 if _said(row) in (_QUIET, _NO_CLIPS) else listening_since
    if interval and now - max(row.seen_at, since) > MISSED * interval:
        return _QUIET
    if heartbeat.get("source") == "stalled":
        return _STALLED
    if row.refused >= RUN:
        return _SET_ASIDE
    if row.clip_at is None:
        return NOTHING_YET
    if not interval and now - row.seen_at > DAY:
        return UNHEARD
    # Without a heartbeat, every message should bring a clip.
    every = heartbeat.get("every") if heartbeat else interval
    if interval and every and row.seen_at - max(row.clip_at, since) > MISSED * max(every, interval):
        return _NO_CLIPS
    return ""
