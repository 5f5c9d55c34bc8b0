"""One sensor: how it stands and why, its history, and what it sends."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date, datetime
from typing import Any

from fastapi import APIRouter, Request, Response
from sqlalchemy import Connection, func, select

from stapes.server.access import logbook
from stapes.server.admin.actions import marks_of
from stapes.server.db.blocks.encoding import Clip
from stapes.server.db.clip_rows import SOUNDLESS
from stapes.server.db.clip_search import clip_by_id, find_clips
from stapes.server.db.schema import AnyRow, alarms, clips, contacts, events, frame_counts, replays, set_aside
from stapes.server.fleet import coverage
from stapes.server.fleet.sensor import Sensor, get_sensor
from stapes.server.survey.indicators import site_zone
from stapes.server.web.api.parameters import Id
from stapes.server.web.dashboard.charts import scores
from stapes.server.web.dashboard.charts.life import life_trend
from stapes.server.web.dashboard.charts.soundscape import soundscape
from stapes.server.web.dashboard.charts.spectrum import compare
from stapes.server.web.dashboard.charts.time_ranges import SPANS, History, SpanName, history_of, sound_window
from stapes.server.web.dashboard.local_time import Clock, Day, Viewer
from stapes.server.web.dashboard.pages.clip_list import replayed_among
from stapes.server.web.dashboard.pages.fleet import ALARMS
from stapes.server.web.dashboard.rendering import render
from stapes.server.web.dependencies import Db, Reader

router = APIRouter(include_in_schema=False)


_FEW = 5
_RECENT_CLIPS = 10
_SOUND_SPANS: dict[SpanName, SpanName] = {"latest": "day", "year": "month"}


@router.get("/sensors/{sensor_id}")
def sensor_page(
    request: Request,
    db: Db,
    caller: Reader,
    clock: Viewer,
    sensor_id: Id,
    span: SpanName | None = None,
    day: Day = None,
) -> Response:
    with db.read() as connection:
        sensor = coverage.as_shown(connection, get_sensor(connection, sensor_id))
        own_alarms = connection.execute(ALARMS.where(alarms.c.sensor_id == sensor_id).limit(_FEW + 1)).all()
        alarm = next((each for each in own_alarms if each.id == sensor.alarm_id), None)
        recent = find_clips(connection, sensor_id, _RECENT_CLIPS)
        refused = select(*set_aside.c["received_at", "reason"], func.length(set_aside.c.data).label("bytes"))
        refused = refused.where(set_aside.c.sensor_id == sensor_id).order_by(set_aside.c.id.desc())
        aside_count = select(func.count()).where(set_aside.c.sensor_id == sensor_id)
        is_undecided = sensor.task == "auto" and sensor.state in ("learning", "alarm")
        values = {
            "sensor": sensor,
            "is_monitored": _is_monitored(sensor),
            "may_be_a_place": is_undecided and any(clip.codec not in SOUNDLESS for clip in recent),
            "alarm": alarm,
            "alarms": own_alarms[:_FEW],
            "more_alarms": len(own_alarms) > _FEW,
            "notices": _notices(connection, sensor_id),
            "clips": recent,
            "replayed": replayed_among(connection, recent),
            "entries": logbook.entries(connection, sensor_id, _FEW),
            "contact": connection.execute(select(contacts).where(contacts.c.sensor_id == sensor_id)).first(),
            "frames": connection.execute(frame_counts.select().filter_by(sensor_id=sensor_id)).first(),
            "set_aside": connection.execute(refused.limit(_FEW)).all(),
            "set_aside_count": connection.scalar(aside_count),
            "replays": _replays(connection, sensor_id),
            **_charts(connection, sensor, history_of(connection, sensor_id), span, day, clock),
        }
        telling = (
            None
            if values["sounds"] and not _is_monitored(sensor)
            else _telling_clip(connection, alarm, recent)
        )
    cache = request.app.state.models
    comparison = telling and compare(cache, sensor.model_id, telling.packet, sensor.calibration)
    values["marks"] = marks_of(cache, sensor_id) if _is_monitored(sensor) else ()
    return render(request, caller, "sensor.html", **values, telling=telling, comparison=comparison)


def _is_monitored(sensor: Sensor) -> bool:
    """One whose task has become `classify` keeps its baseline, but is no longer held against it."""
    return sensor.model_id is not None and sensor.task != "classify"


def _charts(
    connection: Connection,
    sensor: Sensor,
    history: History | None,
    span: SpanName | None,
    day: date | None,
    clock: Clock,
) -> dict[str, Any]:
    charts: dict[str, Any] = dict.fromkeys(["life", "trend", "sounds", "traffic"])
    site = replace(clock, zone=site_zone(sensor) or clock.zone)
    sound_span = _SOUND_SPANS.get(span, span) if span else "day"
    if window := site.whole_day(day) if day else sound_window(connection, sensor.id, sound_span, site):
        charts["sounds"] = soundscape(connection, sensor, window, site)
    sound_spans = {name: label for name, label in SPANS.items() if name not in _SOUND_SPANS}
    charts |= {"site": site, "day": day, "today": site.local(site.now).date(), "sound_window": window}
    charts["sound_spans"] = sound_spans, sound_span
    if history is None:
        return charts
    score_span = span or history.usual_span
    is_place = charts["sounds"] or sensor.task == "classify" or sensor.state == "listening"
    if _is_monitored(sensor) or not is_place:
        charts["trend"] = scores.score_trend(connection, sensor.id, history, score_span, clock)
    if sensor.task != "classify":
        charts["life"] = life_trend(connection, sensor.id, history, clock)
    charts["traffic"] = scores.traffic(connection, sensor.id, history, clock)
    return charts | {"score_spans": (SPANS, score_span)}


def _telling_clip(connection: Connection, alarm: "AnyRow | None", recent: Sequence[Clip]) -> Clip | None:
    """The open alarm's latest flagged clip, or else the latest that was heard."""
    clip_id = next((clip.id for clip in recent if clip.level is not None and clip.bytes), None)
    if alarm is not None:
        flagged = select(func.max(clips.c.id)).where(clips.c.alarm_id == alarm.id)
        clip_id = connection.scalar(flagged) or alarm.clip_id
    return clip_by_id(connection, clip_id, whole=True) if clip_id else None


def _notices(connection: Connection, sensor_id: int) -> list[tuple[float, str]]:
    """The latest, each with its clip's time."""
    query = select(events.c.message).where(events.c.sensor_id == sensor_id, events.c.kind == "notice")
    messages = connection.scalars(query.order_by(events.c.id.desc()).limit(_FEW))
    return [(datetime.fromisoformat(each["clip_time"]).timestamp(), each["detail"]) for each in messages]


def _replays(connection: Connection, sensor_id: int) -> Sequence[AnyRow]:
    query = select(*clips.c["id", "time"]).join_from(replays, clips)
    query = query.where(replays.c.sensor_id == sensor_id, replays.c.received_at.is_not(None))
    return connection.execute(query.order_by(replays.c.expires_at.desc()).limit(3)).all()
