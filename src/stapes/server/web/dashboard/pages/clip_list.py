"""A sensor's clips, found by date, verdict and score."""

from collections.abc import Sequence
from datetime import date, datetime, time
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field, model_validator
from sqlalchemy import Connection, select

from stapes.errors import SettingError
from stapes.server.db.blocks.encoding import Clip
from stapes.server.db.clip_filter import ClipFilter
from stapes.server.db.clip_search import Order, clip_by_id, find_clips, sort_key
from stapes.server.db.schema import replays
from stapes.server.db.verdicts import ClipVerdict
from stapes.server.fleet.sensor import get_sensor
from stapes.server.web.api.parameters import Id
from stapes.server.web.dashboard.local_time import Clock, Viewer
from stapes.server.web.dashboard.paging import PAGE_ROWS
from stapes.server.web.dashboard.rendering import render
from stapes.server.web.dependencies import Db, Reader
from stapes.signal.rungs import MAX_CLIP_SECONDS
from stapes.util.units import MINUTE

router = APIRouter(include_in_schema=False)

_Moment = Annotated[int | None, Field(ge=0, le=10**11)]
_RowId = Annotated[int | None, Field(ge=1, lt=1 << 63)]
_Score = Annotated[float | None, Field(allow_inf_nan=False)]

_VERDICTS = {each.value: each.capitalize() for each in ClipVerdict}
_VERDICTS |= {"anomaly": "Flagged", "refused": "Not scored"}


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

    def as_filter(self, clock: Clock) -> ClipFilter:
        if self.first and self.last and self.first > self.last:
            raise SettingError("the first day is after the last")
        starts: list[float] = [clock.whole_day(self.first)[0]] if self.first else []
        ends: list[float] = [clock.whole_day(self.last)[1]] if self.last else []
        if self.at:
            day = self.last or self.first or clock.local(clock.now).date()
            ends.append(datetime.combine(day, self.at, clock.zone).timestamp() + MINUTE)
        if self.since and self.until:  # Also those that began before, and lasted into it.
            starts.append(self.since - MAX_CLIP_SECONDS)
            ends.append(self.until)
        return ClipFilter(
            since=max(starts, default=None),
            until=min(ends, default=None),
            ends_after=self.since if self.until else None,
            min_score=self.min_score,
            max_score=self.max_score,
            verdicts=[self.verdict] if self.verdict else None,
            label=self.label or None,
            source=self.source or None,
            alarm=self.alarm,
        )


@router.get("/sensors/{sensor_id}/clips")
def clip_list(
    request: Request, db: Db, caller: Reader, clock: Viewer, sensor_id: Id, search: Annotated[Search, Query()]
) -> Response:
    with db.read() as connection:
        sensor = get_sensor(connection, sensor_id)
        order: Order = search.order or "newest"
        last = search.before and clip_by_id(connection, search.before)
        after = sort_key(order)(last) if last and None not in sort_key(order)(last) else None
        rows = find_clips(connection, sensor_id, PAGE_ROWS + 1, search.as_filter(clock), order, after)
        replayed = replayed_among(connection, rows)
    return render(
        request,
        caller,
        "clips.html",
        sensor=sensor,
        clips=rows[:PAGE_ROWS],
        replayed=replayed,
        more=len(rows) > PAGE_ROWS,
        search=search,
        kept=search.model_dump(include={"alarm", "since", "until", "label", "source"}),
        heard=search.label or search.source,
        VERDICTS=_VERDICTS,
        **search.model_dump(include={"before", "alarm", "since", "until"}),
    )


def replayed_among(connection: Connection, some: Sequence[Clip]) -> set[int]:
    theirs = select(replays.c.clip_id).where(replays.c.clip_id.in_([clip.id for clip in some]))
    return set(connection.scalars(theirs.where(replays.c.received_at.is_not(None))))
