"""A sensor's clips, their hourly sums, and what was set aside."""

from collections import defaultdict
from typing import Any

from fastapi import APIRouter, Response
from sqlalchemy import Connection, case, func, select, tuple_

from stapes.codecs.container import is_triggered
from stapes.codecs.tags import TagsCodec
from stapes.server.admin import actions
from stapes.server.db.clip_rows import SOUNDLESS, missing_clip
from stapes.server.db.rollups import HOUR, hour_of, mean_level
from stapes.server.db.schema import (
    AnyRow,
    alarms,
    clips,
    hour_labels,
    hours,
    quarters,
    sensors,
    set_aside,
    stream_text,
    unsigned,
)
from stapes.server.db.verdicts import ClipVerdict
from stapes.server.errors import GoneError
from stapes.server.fleet.clip_search import judged_as
from stapes.server.fleet.sensor import get_sensor
from stapes.server.survey.totals import LevelSums, heard_by, hour_from
from stapes.server.web.api import schemas
from stapes.server.web.api.parameters import Before, Id, Limit, OptionalId, Score, Time
from stapes.server.web.dependencies import Admin, Db, Reader
from stapes.tasks.listen import report

router = APIRouter(prefix="/api/v1", tags=["clips"])

_LEVELS = ("level", "laeq", "lafmax", "la90")
_CLIPS = select(
    *(clips.c[name] for name in schemas.ClipOut.model_fields if name in clips.c),
    *sensors.c["calibration", "triggered"],
    case((clips.c.lafmax.is_not(None), clips.c.packet)).label("tags"),
    alarms.c.evidence,
).select_from(
    clips.join(sensors).outerjoin(
        alarms, (alarms.c.id == clips.c.alarm_id) & (alarms.c.diagnosis == clips.c.diagnosis)
    )
)


def _clip(row: AnyRow) -> schemas.ClipOut:
    fields = row._asdict()
    fields |= {name: schemas.calibrated(fields[name], row.calibration) for name in _LEVELS}
    fields |= {
        "stream": stream_text(row.stream),
        "estimate": row.laeq is not None and row.lafmax is None,
        "calibrated": row.calibration is not None,
        "triggered": row.triggered or is_triggered(unsigned(row.stream)),
        "tags": [tag._asdict() for tag in report(TagsCodec().decode(row.tags)).tags] if row.tags else [],
    }
    return schemas.ClipOut.model_validate(fields)


def _one(connection: Connection, query: Any, clip_id: int) -> AnyRow:
    if (row := connection.execute(query.where(clips.c.id == clip_id)).first()) is None:
        raise missing_clip(connection, clip_id)
    return row


@router.get("/sensors/{sensor_id}/clips")
def list_clips(
    db: Db,
    _: Reader,
    sensor_id: Id,
    since: Time = None,
    until: Time = None,
    verdict: ClipVerdict | None = None,
    min_score: Score = None,
    max_score: Score = None,
    before: Before = None,
    limit: Limit = 100,
) -> list[schemas.ClipOut]:
    """Newest first."""
    query = _CLIPS.where(clips.c.sensor_id == sensor_id, clips.c.time >= (since or -1e12))
    query = query.where(*judged_as(verdict, min_score, max_score))
    if until is not None:
        query = query.where(clips.c.time < until)
    with db.read() as connection:
        get_sensor(connection, sensor_id)
        if before is not None:
            last = _one(connection, select(clips.c.time), before)
            query = query.where(tuple_(clips.c.time, clips.c.id) < (last.time, before))
        rows = connection.execute(query.order_by(clips.c.time.desc(), clips.c.id.desc()).limit(limit))
        return [_clip(row) for row in rows]


@router.get("/clips/{clip_id}")
def get_clip(db: Db, _: Reader, clip_id: Id) -> schemas.ClipOut:
    with db.read() as connection:
        return _clip(_one(connection, _CLIPS, clip_id))


@router.get("/clips/{clip_id}/packet", response_class=Response)
def get_packet(db: Db, caller: Reader, clip_id: Id) -> Response:
    """The packet as it was received. One from which sound can be made is only for an admin."""
    with db.read() as connection:
        codec, packet = _one(connection, select(*clips.c["codec", "packet"]), clip_id)
    if codec not in SOUNDLESS:
        caller.require("admin")
    if not packet:
        raise GoneError(f"the packet of clip {clip_id} has been deleted or set aside")
    return Response(packet, media_type="application/octet-stream")


@router.post("/clips/{clip_id}/replay", status_code=204)
def request_replay(db: Db, _: Admin, clip_id: Id) -> None:
    """Ask the sensor to send the clip again as sound, if its owner allows that."""
    actions.request_replay(db, clip_id)


@router.get("/sensors/{sensor_id}/hours")
def list_hours(
    db: Db, _: Reader, sensor_id: Id, since: Time = None, until: Time = None, limit: Limit = 168
) -> list[schemas.Hour]:
    """Newest first. Hours without a clip are left out."""
    query = select(hours).where(hours.c.sensor_id == sensor_id, hours.c.hour >= hour_of(since or 0))
    if until is not None:
        query = query.where(hours.c.hour < until)
    labels: dict[int, dict[str, int]] = defaultdict(dict)
    heard: dict[int, LevelSums] = {}
    with db.read() as connection:
        sensor = get_sensor(connection, sensor_id)
        rows = connection.execute(query.order_by(hours.c.hour.desc()).limit(limit)).all()
        if rows:
            shown = hour_labels.c.hour.between(rows[-1].hour, rows[0].hour) & (hour_labels.c.clips > 0)
            for row in connection.execute(
                select(hour_labels).where(hour_labels.c.sensor_id == sensor_id, shown)
            ):
                labels[row.hour][row.label] = row.clips
            within = quarters.c.start.between(rows[-1].hour, rows[0].hour + HOUR - 1)
            heard = heard_by(connection, hour_from(0), quarters.c.sensor_id == sensor_id, within)
    if sensor.triggered:
        heard = {hour: sums.all_triggered() for hour, sums in heard.items()}
    return [_hour(row, labels[row.hour], heard.get(row.hour), sensor.calibration) for row in rows]


def _hour(row: AnyRow, labels: dict[str, int], heard: LevelSums | None, offset: float | None) -> schemas.Hour:
    return schemas.Hour.model_validate(
        {
            **row._asdict(),
            "score_mean": row.score_sum / row.scored if row.scored else None,
            "trend": row.trend_sum / row.trend_clips if row.trend_clips else None,
            "level": mean_level(row.energy, row.heard_seconds, offset),
            "level_max": schemas.calibrated(row.level_max, offset),
            "laeq": heard and schemas.calibrated(heard.laeq, offset),
            "lafmax": heard and schemas.calibrated(heard.lafmax, offset),
            "estimate": bool(heard and heard.estimated),
            "coverage": heard.seconds / HOUR if heard else 0,
            "pollution_share": row.related_seconds / row.named_seconds if row.named else None,
            "pollution_level": mean_level(row.related_energy, row.related_seconds, offset),
            "labels": labels,
        }
    )


@router.get("/set-aside")
def list_set_aside(
    db: Db, _: Reader, sensor_id: OptionalId = None, before: Before = None, limit: Limit = 100
) -> list[schemas.SetAside]:
    """What arrived and could not become a clip, newest first."""
    shown = set_aside.c["id", "sensor_id", "dev_eui", "received_at", "reason"]
    query = select(*shown, func.length(set_aside.c.data).label("bytes"))
    if sensor_id is not None:
        query = query.where(set_aside.c.sensor_id == sensor_id)
    if before is not None:
        query = query.where(set_aside.c.id < before)
    with db.read() as connection:
        rows = connection.execute(query.order_by(set_aside.c.id.desc()).limit(limit))
        return [schemas.SetAside.model_validate(row._asdict()) for row in rows]
