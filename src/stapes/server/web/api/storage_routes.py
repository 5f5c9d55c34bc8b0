"""The database's growth, and how long clips and sound are kept."""

import time
from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter
from pydantic import BaseModel, Field

from stapes.server.storage.growth import Growth, growth_of
from stapes.server.storage.retention import MOST_DAYS, Loss, Retention, loss_from, retention_of, set_retention
from stapes.server.web.dependencies import Admin, Db, Reader

router = APIRouter(prefix="/api/v1/storage", tags=["storage"])

Days = Annotated[int, Field(strict=True, ge=1, le=MOST_DAYS)] | None


@dataclass
class Storage:
    growth: Growth
    retention: Retention


class RetentionChoice(BaseModel, extra="forbid"):
    clips_days: Days
    sound_days: Days
    confirm: bool = False


@dataclass
class RetentionOutcome:
    applied: bool
    deletes: Loss


@router.get("")
def get_storage(db: Db, _: Reader) -> Storage:
    with db.read() as connection:
        retention = retention_of(connection)
    return Storage(growth_of(db, time.time()), retention)


@router.put("/retention")
def put_retention(db: Db, _: Admin, choice: RetentionChoice) -> RetentionOutcome:
    """Null keeps for good. Without `confirm`, it only tells what would be deleted."""
    retention = Retention(choice.clips_days, choice.sound_days)
    with db.read() as connection:
        loss = loss_from(connection, retention, time.time())
    if choice.confirm:
        set_retention(db, retention)
    return RetentionOutcome(choice.confirm, loss)
