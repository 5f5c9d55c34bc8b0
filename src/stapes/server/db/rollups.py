"""Sums by sensor and hour, kept in step with the clips so that no page has to read them all."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import cache, partial
from typing import Any

from sqlalchemy import Connection, Insert, Table, case

from stapes.server.db.clip_rows import Finding, StoredClip
from stapes.server.db.database import upsert
from stapes.server.db.prepared import Prepared
from stapes.server.db.schema import hour_labels, hours
from stapes.server.db.verdicts import ClipVerdict

HOUR = 3_600
_MAXIMA = ("score_max", "level_max")
_Sums = dict[str, Any]


def hour_of(time: float) -> int:
    return int(time // HOUR) * HOUR


def mean_level(energy: float | None, seconds: float | None, calibration: float | None = None) -> float | None:
    """The energy mean in dB, of sums such as `energy` and `heard_seconds`."""
    if not energy or not seconds or energy <= 0 or seconds < 1e-6:
        return None
    return 10 * math.log10(energy / seconds) + (calibration or 0)


def roll_up(
    connection: Connection, sensor_id: int, scored: Sequence[StoredClip], deleted: bool = False
) -> None:
    """Add what was found, unless the clips are `deleted`, less what an earlier scoring had added."""
    by_hour: dict[int, _Sums] = defaultdict(lambda: _zeros(hours))
    by_label: dict[tuple[int, str], _Sums] = defaultdict(lambda: _zeros(hour_labels))
    for clip in scored:
        hour = hour_of(clip.time)
        for found, sign in ((clip.before, -1), (None if deleted else clip.found, 1)):
            if found is None:
                continue
            seconds = sign * clip.seconds
            level = found.laeq if found.level is None else found.level  # Tags hold only the weighted one.
            energy = 0.0 if level is None else seconds * 10 ** (level / 10)
            by_hour[hour]["bytes"] += sign * len(clip.packet)
            _add(by_hour[hour], found, sign, seconds, energy)
            if found.label is not None and not found.unknown:
                sums = by_label[hour, found.label]
                sums["clips"] += sign
                sums["seconds"] += seconds
                sums["energy"] += energy
    for table, rows in (
        (hours, [{**sums, "hour": hour} for hour, sums in by_hour.items()]),
        (hour_labels, [{**sums, "hour": hour, "label": label} for (hour, label), sums in by_label.items()]),
    ):
        _ADDING[table].run(connection, *[{**row, "sensor_id": sensor_id} for row in rows])


def _add(sums: _Sums, found: Finding, sign: int, seconds: float, energy: float) -> None:
    sums["clips"] += sign
    sums["flagged"] += sign * (found.verdict == ClipVerdict.ANOMALY)
    sums[ClipVerdict.SILENT] += sign * (found.verdict == ClipVerdict.SILENT)
    if found.level is not None:
        sums["heard_seconds"] += seconds
        sums["energy"] += energy
    if found.score is not None and found.threshold is not None:
        sums["scored"] += sign
        sums["score_sum"] += sign * found.score
        sums["threshold_sum"] += sign * found.threshold
    if found.trend is not None:
        sums["trend_clips"] += sign
        sums["trend_sum"] += sign * found.trend
    if found.label is not None:
        sums["named"] += sign
        sums["named_seconds"] += seconds
        sums["unknown"] += sign * bool(found.unknown)
        sums["unrelated"] += sign * (found.pollution == "unrelated")
    if found.pollution == "related":
        sums["related"] += sign
        sums["related_seconds"] += seconds
        sums["related_energy"] += energy
    for name, value in zip(_MAXIMA, (found.score, found.level), strict=True):
        if sign > 0 and value is not None and (sums[name] is None or value > sums[name]):
            sums[name] = value


@cache
def _summed(table: Table) -> list[str]:
    return [column.name for column in table.c if not column.primary_key]


def _zeros(table: Table) -> _Sums:
    return {name: None if name in _MAXIMA else 0 for name in _summed(table)}


def _adding(dialect: str, table: Table) -> Insert:
    adding = upsert(dialect, table)
    changes = {}
    for name in _summed(table):
        old, new = table.c[name], adding.excluded[name]
        changes[name] = case((old.is_(None) | (new > old), new), else_=old) if name in _MAXIMA else old + new
    return adding.on_conflict_do_update(index_elements=list(table.primary_key), set_=changes)


_ADDING = {table: Prepared(partial(_adding, table=table)) for table in (hours, hour_labels)}
