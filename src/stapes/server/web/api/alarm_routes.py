"""Alarms, and what a person can do about them."""

from fastapi import APIRouter
from sqlalchemy import select

from stapes.server.admin import actions
from stapes.server.db.schema import alarms, sensors
from stapes.server.web.api import schemas
from stapes.server.web.api.parameters import Assets, Before, Id, Limit, Note, OptionalId, Situation
from stapes.server.web.dependencies import Admin, Db, Reader

router = APIRouter(prefix="/api/v1/alarms", tags=["alarms"])


@router.get("")
def list_alarms(
    db: Db,
    _: Reader,
    assets: Assets,
    sensor_id: OptionalId = None,
    open: bool | None = None,
    before: Before = None,
    limit: Limit = 100,
) -> list[schemas.Alarm]:
    """Newest first."""
    query = select(alarms, sensors.c.name.label("sensor"), sensors.c.situation).join(sensors)
    if sensor_id is not None:
        query = query.where(alarms.c.sensor_id == sensor_id)
    if open is not None:
        query = query.where(alarms.c.ended_at.is_(None) if open else alarms.c.ended_at.is_not(None))
    if before is not None:
        query = query.where(alarms.c.id < before)
    with db.read() as connection:
        query = query.where(*assets.conditions(connection))
        rows = connection.execute(query.order_by(alarms.c.id.desc()).limit(limit))
        return [schemas.Alarm.model_validate(row._asdict()) for row in rows]


@router.post("/{alarm_id}/acknowledge", status_code=204)
def acknowledge(db: Db, caller: Admin, alarm_id: Id, note: Note) -> None:
    """Say that someone is seeing to it. The alarm stays open."""
    actions.acknowledge(db, alarm_id, caller.name, note)


@router.post("/{alarm_id}/normal", status_code=204)
def mark_normal(db: Db, caller: Admin, alarm_id: Id, note: Note, situation: Situation = None) -> None:
    """End the alarm, and take its `markable` sound as healthy."""
    actions.mark_normal(db, alarm_id, caller.name, situation, note)
