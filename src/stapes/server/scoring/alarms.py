"""Alarms: how judged clips raise, prolong and end them, and how that is written."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Connection, insert, select, update

from stapes.server.db.clip_rows import StoredClip, packets_of
from stapes.server.db.schema import AnyRow, alarms, clips, contacts, replays
from stapes.server.db.verdicts import ClipVerdict
from stapes.server.fleet.events import record_event
from stapes.server.fleet.sensor import Sensor
from stapes.server.fleet.sensor_state import Flag
from stapes.server.scoring.baseline import STOPPED_DB
from stapes.tasks.detect.model import Model

REPLAY_SECONDS = 86_400
_PREFERRED_REPLAYS = ("opus", "mel")
_ENDINGS = {
    "recovered": "it sounds healthy again",
    "normal": "marked as normal",
    "relearned": "learning again",
}


@dataclass
class AlarmChange:
    """What one batch's clips do to one alarm."""

    flags: list[Flag] = field(default_factory=list)
    worst: Flag | None = None
    """Set if they raise it."""
    explanation: str = ""
    ended: bool = False


def follow(
    connection: Connection, sensor: Sensor, model: Model, judged: Sequence[StoredClip]
) -> list[AlarmChange]:
    """Count the clips into the sensor's recent. It writes nothing."""
    recent, changes = sensor.recent, [] if sensor.alarm_id is None else [AlarmChange()]
    for clip in judged:
        found, flag = clip.found, None
        if found.score is None or found.threshold is None:
            continue
        if found.verdict == ClipVerdict.ANOMALY:
            flag = Flag(clip.id, clip.time, found.score, found.threshold)
        if changes and not changes[-1].ended:
            changes[-1].flags += [flag] if flag else []
            changes[-1].ended = recent.recover(bool(flag), clip.time, clip.dated)
        elif not (clip.dated and recent.is_settled(clip.time)) and (
            flags := recent.suspect(flag, model.false_alarms)
        ):
            worst = max(flags, key=lambda each: each.score - each.threshold)
            (packet,) = packets_of(connection, [worst.clip_id])
            recent.explanation = (packet and _explanation(model, packet)) or "unlike the baseline"
            changes.append(AlarmChange(flags, worst, recent.explanation))
    return changes


def record(connection: Connection, sensor: Sensor, alarm_change: AlarmChange) -> None:
    times = [flag.time for flag in alarm_change.flags]
    if worst := alarm_change.worst:
        raising = insert(alarms).values(
            sensor_id=sensor.id,
            raised_at=time.time(),
            started_at=min(times),
            last_at=max(times),
            clips=len(times),
            clip_id=worst.clip_id,
            score=worst.score,
            threshold=worst.threshold,
            explanation=alarm_change.explanation,
            model_id=sensor.model_id,
        )
        alarm = connection.execute(raising.returning(alarms)).one()
        sensor.open_alarm(alarm.id)
        record_event(connection, sensor, "alarm", alarm_change.explanation, alarm)
        # The worst clip tells most, and the latest is the likeliest to be still on the sensor.
        ask_for_replays(connection, sensor.id, {worst.clip_id, alarm_change.flags[-1].clip_id})
    elif times:
        alarm = connection.execute(select(alarms).where(alarms.c.id == sensor.alarm_id)).one()
        span = {"started_at": min(alarm.started_at, *times), "last_at": max(alarm.last_at, *times)}
        change(connection, sensor, clips=alarm.clips + len(times), **span)
    if times:
        flagged = clips.c.id.in_([flag.clip_id for flag in alarm_change.flags])
        connection.execute(update(clips).where(flagged).values(alarm_id=sensor.alarm_id))
    if alarm_change.ended:
        end(connection, sensor, "recovered")


def change(connection: Connection, sensor: Sensor, **values: Any) -> AnyRow:
    """Set columns of the sensor's open alarm."""
    changing = update(alarms).where(alarms.c.id == sensor.alarm_id).values(values)
    return connection.execute(changing.returning(alarms)).one()


def end(connection: Connection, sensor: Sensor, outcome: str, by: str | None = None) -> None:
    alarm = change(connection, sensor, ended_at=time.time(), ended_by=by, outcome=outcome)
    sensor.close_alarm(alarm.started_at, alarm.last_at)
    record_event(connection, sensor, "alarm_ended", _ENDINGS[outcome], alarm)


def ask_for_replays(connection: Connection, sensor_id: int, clip_ids: set[int]) -> bool:
    """Whether the sensor's owner allows them. A clip that is sound already is not asked for."""
    heartbeat = connection.scalar(select(contacts.c.heartbeat).where(contacts.c.sensor_id == sensor_id))
    codec = next((each for each in _PREFERRED_REPLAYS if each in (heartbeat or {}).get("replay", ())), None)
    if codec is None:
        return False
    now = time.time()
    connection.execute(replays.delete().where(replays.c.clip_id.in_(clip_ids), replays.c.packet.is_(None)))
    unheard = clips.c.codec.not_in([codec, "raw", "opus", "aac"]) & replays.c.clip_id.is_(None)
    lacking = select(clips.c.id).outerjoin(replays).where(clips.c.id.in_(clip_ids), unheard)
    for clip_id in connection.scalars(lacking).all():
        request = {"codec": codec, "requested_at": now, "expires_at": now + REPLAY_SECONDS}
        connection.execute(insert(replays).values(clip_id=clip_id, sensor_id=sensor_id, **request))
    return True


def _explanation(model: Model, packet: bytes) -> str:
    verdict = model.check(packet)
    louder = verdict.level - max(healthy.level for healthy in model.nearest(verdict.size).healthy)
    if louder > STOPPED_DB:
        return f"{louder:.0f} dB louder than the baseline: if that is of a stopped machine, learn again"
    return verdict.explanation
