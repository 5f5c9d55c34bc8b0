"""Clips as records, and as CSV: a header, then a row a clip, by sensor and then by time."""

import codecs
import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta, tzinfo
from functools import lru_cache

from sqlalchemy import select

from stapes.codecs.container import Record, is_triggered
from stapes.errors import SettingError
from stapes.server.db.blocks.encoding import Clip
from stapes.server.db.clip_filter import ClipFilter
from stapes.server.db.clip_search import clip_by_id, every_clip, record_of
from stapes.server.db.database import Database
from stapes.server.db.schema import AnyRow, sensors, stream_text, unsigned
from stapes.server.db.verdicts import ClipVerdict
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
_ROWS_AT_ONCE = 2_500
_TRUTH = {None: None, False: "false", True: "true"}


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


def records_of(database: Database, sensor_id: int, healthy: bool) -> Iterator[Record]:
    """A sensor's clips in time order: all, or only those that were healthy or learned from."""
    verdicts = [ClipVerdict.HEALTHY, ClipVerdict.LEARNING] if healthy else None
    chosen = ClipFilter(verdicts=verdicts, with_packet=True)
    for some in every_clip(database.read, sensor_id, _ROWS_AT_ONCE, chosen):
        for clip in some:
            if not (healthy and clip.reason) and (
                whole := clip if clip.packet else _whole(database, clip.id)
            ):
                yield record_of(whole)


def _whole(database: Database, clip_id: int) -> Clip | None:
    """Large packets are read one at a time."""
    with database.read() as connection:
        clip = clip_by_id(connection, clip_id, whole=True)
    return clip if clip and clip.packet else None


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
    yield _lines([COLUMNS])
    for sensor in chosen:
        for some in every_clip(database.read, sensor.id, _ROWS_AT_ONCE, ClipFilter(start, end)):
            yield _lines(_fields(sensor, clip) for clip in some)


def _fields(sensor: AnyRow, clip: Clip) -> list[object]:
    _, name, calibration, triggered = sensor
    offset, is_weighted = calibration or 0, clip.laeq is not None
    unit = None if clip.level is None and not is_weighted else "dBFS" if calibration is None else "dB SPL"
    return [
        *(_text(name), iso(clip.time), clip.seconds, _text(clip.codec), clip.bytes),
        *(clip.verdict or "pending", _rounded(clip.score, 4), _rounded(clip.threshold, 4), clip.alarm_id),
        *(_rounded(clip.level, 2, offset), unit, _text(clip.label), _rounded(clip.probability, 4)),
        *(_TRUTH[clip.unknown], _text(clip.sound_group), _text(clip.pollution), _text(clip.reason)),
        *(clip.latitude, clip.longitude, iso(clip.received_at), stream_text(clip.stream), clip.sequence),
        *(clip.id, clip.severity, clip.diagnosis, clip.trend),
        *(_rounded(clip.laeq, 2, offset), _rounded(clip.lafmax, 2, offset), _rounded(clip.la90, 2, offset)),
        *(_TRUTH[clip.lafmax is None] if is_weighted else None, _text(clip.source)),
        _TRUTH[triggered or is_triggered(unsigned(clip.stream))],
    ]


@lru_cache(1_024)
def _text(text: str | None) -> str | None:
    return None if text is None else cell(text)


def _rounded(value: float | None, places: int, offset: float = 0) -> float | None:
    return None if value is None else round(value + offset, places)


def _lines(rows: Iterable[Iterable[object]]) -> bytes:
    return csv_lines(rows).encode()
