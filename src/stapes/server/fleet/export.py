"""Clips as CSV: a header, then a row a clip, by sensor and then by time."""

import codecs
import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Any

from sqlalchemy import select, tuple_

from stapes.codecs.container import is_triggered
from stapes.errors import SettingError
from stapes.server.db.database import Database
from stapes.server.db.schema import AnyRow, clips, sensors, stream_text, unsigned
from stapes.server.fleet.sensor import find_sensor
from stapes.server.text import iso
from stapes.util.csv_escape import cell, csv_lines

COLUMNS = (
    *("sensor", "time", "seconds", "codec", "bytes", "verdict", "score", "threshold", "alarm"),
    *("level", "level_unit", "label", "probability", "unknown", "group", "pollution", "reason"),
    *("latitude", "longitude", "received", "stream", "sequence", "clip"),
    *("severity", "diagnosis", "trend"),
    *("laeq", "lafmax", "la90", "estimate", "source", "triggered"),
)
_ROWS_AT_ONCE = 1_000
_CLIPS = select(*(column for column in clips.c if column.name != "packet")).order_by(clips.c.time, clips.c.id)


def csv_of(
    database: Database, names: Sequence[str] = (), since: str = "", until: str = "", zone: tzinfo = UTC
) -> Iterator[bytes]:
    """UTF-8, in pieces. A wrong filter raises at once, before anything is written."""
    start, end = span_of(since, until, zone)
    chosen = select(*sensors.c["id", "name", "calibration", "triggered"]).order_by(sensors.c.name)
    with database.read() as connection:
        if ids := [find_sensor(connection, name) for name in names if name.strip()]:
            chosen = chosen.where(sensors.c.id.in_(ids))
        return _pieces(database, connection.execute(chosen).all(), start, end)


def span_of(since: str, until: str, zone: tzinfo) -> tuple[float | None, float | None]:
    start, end = _moment(since, zone), _moment(until, zone, is_end=True)
    if start is not None and end is not None and end <= start:
        raise SettingError(f"the time from {since.strip()} until {until.strip()} ends before it begins")
    return start, end


def is_export(start: bytes) -> bool:
    """Whether a file that begins so was written here."""
    return start.removeprefix(codecs.BOM_UTF8).startswith(",".join(COLUMNS[:5]).encode())


def _moment(text: str, zone: tzinfo, is_end: bool = False) -> float | None:
    """A time that names no offset is in `zone`. A day that ends a span belongs to it whole."""
    text = text.strip()
    if not text:
        return None
    if re.fullmatch(r"0|[0-9]{9,11}(\.[0-9]+)?", text):
        return float(text)
    try:
        moment = datetime.fromisoformat(text.upper())
        if is_end and len(text) <= len("2026-03-01"):
            moment += timedelta(days=1)
        return moment.replace(tzinfo=moment.tzinfo or zone).timestamp()
    except (ValueError, OverflowError):
        raise SettingError(
            f"{text!r} is not a time such as 2026-03-01, 2026-03-01T14:30+01:00 or Unix seconds"
        ) from None


def _pieces(
    database: Database, chosen: Sequence[AnyRow], start: float | None, end: float | None
) -> Iterator[bytes]:
    """Each piece is a query of its own, so that a slow reader holds no connection and no snapshot."""
    yield _lines([COLUMNS])
    for sensor in chosen:
        own = _CLIPS.where(clips.c.sensor_id == sensor.id).limit(_ROWS_AT_ONCE)
        own = own if end is None else own.where(clips.c.time < end)
        query = own if start is None else own.where(clips.c.time >= start)
        while True:
            with database.read() as connection:
                rows = connection.execute(query).all()
            if rows:
                keys, (_, name, calibration, triggered) = rows[0]._fields, sensor
                yield _lines(
                    _fields(name, calibration, triggered, dict(zip(keys, row, strict=True))) for row in rows
                )
            if len(rows) < _ROWS_AT_ONCE:
                break
            query = own.where(tuple_(clips.c.time, clips.c.id) > (rows[-1].time, rows[-1].id))


def _fields(sensor: str, calibration: float | None, triggered: bool, clip: dict[str, Any]) -> list[object]:
    def text(name: str) -> str | None:
        return None if clip[name] is None else cell(clip[name])

    def rounded(name: str, places: int, offset: float = 0) -> float | None:
        return None if clip[name] is None else round(clip[name] + offset, places)

    is_weighted = clip["laeq"] is not None
    is_chosen = triggered or is_triggered(unsigned(clip["stream"]))
    unit = None if clip["level"] is None and not is_weighted else "dBFS" if calibration is None else "dB SPL"
    unknown = None if clip["unknown"] is None else str(clip["unknown"]).lower()
    return [
        *(cell(sensor), iso(clip["time"]), clip["seconds"], text("codec"), clip["bytes"]),
        *(clip["verdict"] or "pending", rounded("score", 4), rounded("threshold", 4), clip["alarm_id"]),
        *(rounded("level", 2, calibration or 0), unit, text("label"), rounded("probability", 4), unknown),
        *(text("sound_group"), text("pollution"), text("reason"), clip["latitude"], clip["longitude"]),
        *(iso(clip["received_at"]), stream_text(clip["stream"]), clip["sequence"], clip["id"]),
        *(clip["severity"], clip["diagnosis"], clip["trend"]),
        *(rounded(name, 2, calibration or 0) for name in ("laeq", "lafmax", "la90")),
        *(
            str(clip["lafmax"] is None).lower() if is_weighted else None,
            text("source"),
            str(is_chosen).lower(),
        ),
    ]


def _lines(rows: Iterable[Iterable[object]]) -> bytes:
    return csv_lines(rows).encode()
