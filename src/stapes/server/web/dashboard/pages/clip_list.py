"""A sensor's clips, found by date, verdict and score."""

from collections.abc import Sequence
from datetime import date, datetime, time
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field, model_validator
from sqlalchemy import ColumnElement, Connection, select, tuple_

from stapes.errors import SettingError
from stapes.server.db.schema import AnyRow, alarms, clips, replays
from stapes.server.db.verdicts import ClipVerdict
from stapes.server.fleet.clip_search import judged_as
from stapes.server.fleet.sensor import get_sensor
from stapes.server.web.api.parameters import Id
from stapes.server.web.dashboard.local_time import MINUTE, Clock, Viewer
from stapes.server.web.dashboard.paging import PAGE_ROWS
from stapes.server.web.dashboard.rendering import render
from stapes.server.web.dependencies import Db, Reader
from stapes.signal.rungs import MAX_CLIP_SECONDS

router = APIRouter(include_in_schema=False)

_Moment = Annotated[int | None, Field(ge=0, le=10**11)]
_RowId = Annotated[int | None, Field(ge=1, lt=1 << 63)]
_Score = Annotated[float | None, Field(allow_inf_nan=False)]

_VERDICTS = {each.value: each.capitalize() for each in ClipVerdict}
_VERDICTS |= {"anomaly": "Flagged", "refused": "Not scored"}
_CLIPS = select(
    *(column for column in clips.c if column.name != "packet"), replays.c.received_at.label("replayed_at")
).outerjoin(replays)


class Search(BaseModel):
    # What the form asks for.
    first: date | None = None
    last: date | None = None
    at: time | None = None
    verdict: ClipVerdict | None = None
    min_score: _Score = None
    max_score: _Score = None
    order: Literal["oldest", "score"] | None = None
    # What links ask for.
    before: _RowId = None
    alarm: _RowId = None
    since: _Moment = None
    until: _Moment = None
    label: str = ""
    source: str = ""

    @model_validator(mode="before")
    @classmethod
    def _without_empty_fields(cls, fields: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in fields.items() if value != ""}

    def conditions(self, clock: Clock) -> list[ColumnElement[bool]]:
        chosen = judged_as(self.verdict, self.min_score, self.max_score)
        if self.first and self.last and self.first > self.last:
            raise SettingError("the first day is after the last")
        if self.first:
            chosen.append(clips.c.time >= clock.whole_day(self.first)[0])
        if self.last:
            chosen.append(clips.c.time < clock.whole_day(self.last)[1])
        if self.at:
            day = self.last or self.first or clock.local(clock.now).date()
            chosen.append(clips.c.time < datetime.combine(day, self.at, clock.zone).timestamp() + MINUTE)
        if self.source:
            chosen.append(clips.c.source == self.source)
        if self.label:
            chosen += [clips.c.label == self.label, ~clips.c.unknown]
        if self.since and self.until:  # Also those that began before, and lasted into it.
            chosen += [clips.c.time > self.since - MAX_CLIP_SECONDS, clips.c.time < self.until]
            chosen += [clips.c.time + clips.c.seconds > self.since]
        return chosen


@router.get("/sensors/{sensor_id}/clips")
def clip_list(
    request: Request, db: Db, caller: Reader, clock: Viewer, sensor_id: Id, search: Annotated[Search, Query()]
) -> Response:
    with db.read() as connection:
        sensor = get_sensor(connection, sensor_id)
        rows = find_clips(connection, sensor_id, PAGE_ROWS + 1, search, search.conditions(clock))
    return render(
        request,
        caller,
        "clips.html",
        sensor=sensor,
        clips=rows[:PAGE_ROWS],
        more=len(rows) > PAGE_ROWS,
        search=search,
        kept=search.model_dump(include={"alarm", "since", "until", "label", "source"}),
        heard=search.label or search.source,
        VERDICTS=_VERDICTS,
        **search.model_dump(include={"before", "alarm", "since", "until"}),
    )


def find_clips(
    connection: Connection,
    sensor_id: int,
    count: int,
    search: Search | None = None,
    chosen: Sequence[ColumnElement[bool]] = (),
) -> Sequence[AnyRow]:
    """By time, or among an alarm's clips by arrival, as the indexes have them; or else by score."""
    search = search or Search()
    query, key = _CLIPS.where(clips.c.sensor_id == sensor_id), [clips.c.time, clips.c.id]
    if search.alarm is not None:
        if connection.scalar(select(alarms.c.sensor_id).where(alarms.c.id == search.alarm)) != sensor_id:
            return []
        query, key = _CLIPS.where(clips.c.alarm_id == search.alarm), [clips.c.id]
    if search.order == "score":
        query, key = query.where(clips.c.score.is_not(None)), [clips.c.score, clips.c.id]
    rising = search.order == "oldest"
    last = search.before and connection.execute(select(*key).where(clips.c.id == search.before)).first()
    if last and None not in last:
        query = query.where(tuple_(*key) > tuple(last) if rising else tuple_(*key) < tuple(last))
    query = query.order_by(*(column if rising else column.desc() for column in key))
    return connection.execute(query.where(*chosen).limit(count)).all()
