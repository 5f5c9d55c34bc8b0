"""Each machine's log: who did what, and what people noted. An entry is written with the change it tells."""

import time
import unicodedata
from collections.abc import Sequence
from contextvars import ContextVar

from sqlalchemy import Connection, insert, select

from stapes.errors import SettingError
from stapes.server.db.schema import AnyRow, log_entries

MAX_NOTE = 4_000
COMMAND_LINE = "the command line"

acting = ContextVar("acting", default=COMMAND_LINE)
"""Whose actions these are. The web server sets it for each request, once the caller is proven."""


def write(
    connection: Connection,
    sensor_id: int,
    action: str,
    text: str,
    alarm_id: int | None = None,
    note: str = "",
    by: str | None = None,
) -> None:
    """What a person did. `text` follows their name in a sentence, and `by` is `acting` unless given."""
    entry = {"action": action, "text": text, "note": checked_note(note), "author": by or acting.get()}
    connection.execute(insert(log_entries), {**_place(sensor_id, alarm_id), **entry})


def write_event(
    connection: Connection, sensor_id: int, action: str, text: str, alarm_id: int | None = None
) -> None:
    """What happened by itself."""
    entry = {"action": action, "text": text, "note": ""}
    connection.execute(insert(log_entries), {**_place(sensor_id, alarm_id), **entry})


def entries(
    connection: Connection,
    sensor_id: int,
    limit: int | None,
    before: int | None = None,
    alarm_id: int | None = None,
) -> Sequence[AnyRow]:
    """Newest first."""
    query = select(log_entries).where(log_entries.c.sensor_id == sensor_id)
    if before is not None:
        query = query.where(log_entries.c.id < before)
    if alarm_id is not None:
        query = query.where(log_entries.c.alarm_id == alarm_id)
    return connection.execute(query.order_by(log_entries.c.id.desc()).limit(limit)).all()


def checked_note(note: str) -> str:
    note = "\n".join(note.strip().splitlines())
    if len(note) > MAX_NOTE:
        raise SettingError(f"a note has up to {MAX_NOTE:,} characters, and this one has {len(note):,}")
    if any(unicodedata.category(letter) in ("Cc", "Cs") and letter not in "\n\t" for letter in note):
        raise SettingError("a note is text, and this one holds control characters")
    return note


def _place(sensor_id: int, alarm_id: int | None) -> dict[str, float | None]:
    return {"sensor_id": sensor_id, "alarm_id": alarm_id, "time": time.time()}
