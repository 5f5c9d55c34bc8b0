"""A sensor's clips, their hourly sums, and what was set aside."""

from collections import defaultdict
from collections.abc import Sequence

from fastapi import APIRouter, Response
from sqlalchemy import Connection, func, select

from stapes.codecs.container import is_triggered
from stapes.codecs.tags import TagsCodec
from stapes.server.admin import actions
from stapes.server.db.blocks.encoding import Clip
from stapes.server.db.clip_filter import ClipFilter
from stapes.server.db.clip_rows import SOUNDLESS
from stapes.server.db.clip_search import find_clips, require_clip, sort_key
from stapes.server.db.rollups import hour_of, mean_level
from stapes.server.db.schema import (
    AnyRow,
    alarms,
    hour_labels,
    hours,
    quarters,
    set_aside,
    stream_text,
    unsigned,
)
from stapes.server.db.verdicts import ClipVerdict
from stapes.server.errors import GoneError
from stapes.server.fleet.sensor import Sensor, get_sensor
from stapes.server.survey.totals import LevelSums, heard_by, hour_from
from stapes.server.web.api import schemas
from stapes.server.web.api.parameters import Before, Id, Limit, OptionalId, Score, Time
from stapes.server.web.dependencies import Admin, Db, Reader
from stapes.tasks.listen import report
from stapes.util.units import HOUR

router = APIRouter(prefix="/api/v1", tags=["clips"])

_LEVELS = ("level", "laeq", "lafmax", "la90")


def _shown(connection: Connection, sensor: Sensor, some: Sequence[Clip]) -> list[schemas.ClipOut]:
    theirs = alarms.c.id.in_({clip.alarm_id for clip in some if clip.diagnosis})
    named = connection.execute(select(*alarms.c["id", "diagnosis", "evidence"]).where(theirs))
    evidence = {(alarm_id, part): text for alarm_id, part, text in named}
    return [_clip(clip, sensor, evidence.get((clip.alarm_id, clip.diagnosis))) for clip in some]


def _clip(clip: Clip, sensor: Sensor, evidence: str | None) -> schemas.ClipOut:
    fields = clip._asdict()
    fields |= {name: schemas.calibrated(fields[name], sensor.calibration) for name in _LEVELS}
    tags = report(TagsCodec().decode(clip.packet)).tags if clip.lafmax is not None and clip.packet else ()
    fields |= {
        "stream": stream_text(clip.stream),
        "estimate": clip.laeq is not None and clip.lafmax is None,
        "calibrated": sensor.calibration is not None,
        "triggered": sensor.triggered or is_triggered(unsigned(clip.stream)),
        "tags": [tag._asdict() for tag in tags],
        "evidence": evidence,
    }
    return schemas.ClipOut.model_validate(fields)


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
    chosen = ClipFilter(
        since, until, min_score=min_score, max_score=max_score, verdicts=[verdict] if verdict else None
    )
    with db.read() as connection:
        sensor = get_sensor(connection, sensor_id)
        after = None if before is None else sort_key("newest")(require_clip(connection, before))
        return _shown(connection, sensor, find_clips(connection, sensor_id, limit, chosen, after=after))


@router.get("/clips/{clip_id}")
def get_clip(db: Db, _: Reader, clip_id: Id) -> schemas.ClipOut:
    with db.read() as connection:
        clip = require_clip(connection, clip_id)
        return _shown(connection, get_sensor(connection, clip.sensor_id), [clip])[0]


@router.get("/clips/{clip_id}/packet", response_class=Response)
def get_packet(db: Db, caller: Reader, clip_id: Id) -> Response:
    """The packet as it was received. One from which sound can be made is only for an admin."""
    with db.read() as connection:
        clip = require_clip(connection, clip_id, whole=True)
    if clip.codec not in SOUNDLESS:
        caller.require("admin")
    if not clip.packet:
        raise GoneError(f"the packet of clip {clip_id} has been deleted or set aside")
    return Response(clip.packet, media_type="application/octet-stream")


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
