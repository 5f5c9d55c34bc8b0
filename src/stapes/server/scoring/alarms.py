"""Alarms in the database: their rows follow each machine's monitor, and people are told."""

import time
from typing import Any

from sqlalchemy import Connection, bindparam, insert, select, update

from stapes.codecs.registry import installed_class
from stapes.server.access import logbook
from stapes.server.db.blocks.packing import unpack_clips
from stapes.server.db.clip_rows import StoredClip
from stapes.server.db.prepared import Prepared
from stapes.server.db.schema import AnyRow, alarms, clips, contacts, replays
from stapes.server.db.verdicts import ClipVerdict
from stapes.server.fleet.events import record_event
from stapes.server.fleet.sensor import Sensor
from stapes.server.text import iso
from stapes.signal.rungs import Waveform
from stapes.tasks.monitor import Alarm, Event, Severity
from stapes.util.units import DAY

REPLAY_SECONDS = DAY
_PREFERRED_REPLAYS = ("opus", "mel")
_RECOVERING = "recovering from: "
_ONE = Prepared(select(alarms).where(alarms.c.id == bindparam("alarm")))
_CHANGE = Prepared(update(alarms).where(alarms.c.id == bindparam("alarm")).returning(alarms))
_CLAIM = Prepared(
    update(clips).where(
        clips.c.sensor_id == bindparam("sensor"),
        clips.c.time.between(bindparam("first"), bindparam("last")),
        clips.c.verdict == ClipVerdict.ANOMALY,
        clips.c.alarm_id.is_(None),
    )
)
_ENDINGS = {
    "recovered": "it sounds healthy again",
    "normal": "marked as normal",
    "relearned": "learning again",
}


def record(connection: Connection, sensor: Sensor, event: Event, clip: StoredClip, earliest: float) -> None:
    """Write what the monitor said at this clip. `earliest` is as for `follow`."""
    alarm = event.alarm
    if alarm is None:
        if event.kind == "notice":
            sensor.note_change(event.text)
            record_event(connection, sensor, "notice", event.text, clip_time=iso(clip.time))
    elif event.kind == "alarm":
        raise_alarm(connection, sensor, alarm, clip.id, clip.found.model_id)
    elif event.kind in ("escalated", "changed"):
        assert sensor.alarm_id is not None
        sensor.open_alarm(sensor.alarm_id, alarm.severity)
        follow(connection, sensor, alarm, earliest)
        row = change(connection, sensor, acknowledged_at=None, acknowledged_by=None)
        record_event(connection, sensor, "alarm", alarm.text, row, change=event.kind)
        logbook.write_event(
            connection, sensor.id, "alarm", f"{alarm.severity}, {event.kind}: {alarm.text}", row.id
        )
        ask_for_replays(connection, sensor.id, {clip.id})
    else:
        follow(connection, sensor, alarm, earliest)
        if event.kind == "ended":
            end(connection, sensor, "recovered")


def raise_alarm(
    connection: Connection, sensor: Sensor, alarm: Alarm, clip_id: int, model_id: int | None
) -> None:
    """`clip_id` is the latest clip so far."""
    values = {"clip_id": clip_id, "score": 0, "threshold": 0, **_columns(alarm)}
    values |= {"danger_at": alarm.last_at if alarm.severity == Severity.DANGER else None}
    raising = insert(alarms).values(sensor_id=sensor.id, raised_at=time.time(), model_id=model_id, **values)
    row = connection.execute(raising.returning(alarms)).one()
    sensor.open_alarm(row.id, alarm.severity)
    _claim_clips(connection, sensor, alarm.since, alarm.last_at)
    record_event(connection, sensor, "alarm", alarm.text, row, change="raised")
    logbook.write_event(connection, sensor.id, "alarm", f"{alarm.severity}: {alarm.text}", row.id)
    # The worst clip tells most, and the latest is the likeliest to be still on the sensor.
    ask_for_replays(connection, sensor.id, {row.clip_id, clip_id})


def follow(connection: Connection, sensor: Sensor, alarm: Alarm, earliest: float) -> None:
    """Bring the open alarm's row up to date. No clip of this batch is from before `earliest`."""
    row = _ONE.first(connection, {"alarm": sensor.alarm_id})
    values = _columns(alarm)
    if row.danger_at is None and alarm.severity == Severity.DANGER:
        values["danger_at"] = alarm.last_at
    if changed := {name: value for name, value in values.items() if value != getattr(row, name)}:
        before = row.last_at
        change(connection, sensor, **changed)
        _claim_clips(connection, sensor, max(alarm.since, min(earliest, before)), alarm.last_at)
        if changed.keys() & {"severity", "recovering"}:
            sensor.show_alarm(alarm)
            record_event(connection, sensor, "state", alarm.text)


def is_danger_untold(connection: Connection, sensor: Sensor, alarm: Alarm) -> bool:
    """As when an alarm of schema 0001, which had no severity, turns out to be one."""
    is_danger = alarm.severity == Severity.DANGER
    return is_danger and _ONE.first(connection, {"alarm": sensor.alarm_id}).danger_at is None


def change(connection: Connection, sensor: Sensor, **values: Any) -> AnyRow:
    """Set columns of the sensor's open alarm."""
    row: AnyRow = _CHANGE.first(connection, {**values, "alarm": sensor.alarm_id})
    return row


def end(connection: Connection, sensor: Sensor, outcome: str, by: str | None = None) -> None:
    """An ended alarm keeps the worst severity that it had."""
    row = change(connection, sensor, ended_at=time.time(), ended_by=by, outcome=outcome, recovering=False)
    worst = Severity.WARNING if row.danger_at is None else Severity.DANGER
    row = change(connection, sensor, severity=worst, explanation=row.explanation.removeprefix(_RECOVERING))
    sensor.close_alarm()
    record_event(connection, sensor, "alarm_ended", _ENDINGS[outcome], row)
    if by is None:
        logbook.write_event(connection, sensor.id, "alarm_ended", _ENDINGS[outcome], row.id)


def _columns(alarm: Alarm) -> dict[str, Any]:
    found = alarm.diagnosis
    columns: dict[str, Any] = {"started_at": alarm.since, "last_at": alarm.last_at, "clips": alarm.clips}
    columns |= {"explanation": alarm.text, "markable": alarm.markable}
    columns |= {"severity": alarm.severity, "recovering": alarm.recovering}
    columns |= {"diagnosis": found and found.part, "evidence": found and found.evidence}
    if alarm.key is not None:
        columns |= {"clip_id": alarm.key, "score": alarm.score, "threshold": alarm.threshold}
    return columns


def _claim_clips(connection: Connection, sensor: Sensor, first: float, last: float) -> None:
    """The flagged clips of that time belong to the open alarm."""
    _CLAIM.run(connection, {"alarm_id": sensor.alarm_id, "sensor": sensor.id, "first": first, "last": last})


def _is_plain_sound(codec: str) -> bool:
    """Whether its packets play as they are, with no weights."""
    kind = installed_class(codec)
    return kind is not None and kind.rung is Waveform and not kind.learned


def ask_for_replays(connection: Connection, sensor_id: int, clip_ids: set[int]) -> bool:
    """Whether the sensor's owner allows them. A clip that is sound already is not asked for."""
    heartbeat = connection.scalar(select(contacts.c.heartbeat).where(contacts.c.sensor_id == sensor_id))
    codec = next((each for each in _PREFERRED_REPLAYS if each in (heartbeat or {}).get("replay", ())), None)
    if codec is None:
        return False
    unpack_clips(connection, clip_ids)
    now = time.time()
    connection.execute(replays.delete().where(replays.c.clip_id.in_(clip_ids), replays.c.packet.is_(None)))
    unheard = (clips.c.codec != codec) & replays.c.clip_id.is_(None)
    lacking = select(clips.c.id, clips.c.codec).outerjoin(replays).where(clips.c.id.in_(clip_ids), unheard)
    for clip_id, sent_as in connection.execute(lacking).all():
        if _is_plain_sound(sent_as):
            continue
        request = {"codec": codec, "requested_at": now, "expires_at": now + REPLAY_SECONDS}
        connection.execute(insert(replays).values(clip_id=clip_id, sensor_id=sensor_id, **request))
    return True
