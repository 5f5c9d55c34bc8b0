"""Sums by sensor and hour, kept in step with the clips so that no page has to read them all."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from msgspec import Struct
from msgspec.structs import astuple
from sqlalchemy import Connection, Table

from stapes.server.db.clip_rows import Finding, StoredClip
from stapes.server.db.schema import hour_labels, hours
from stapes.server.db.sets import insert_all
from stapes.util.units import HOUR

_MAXIMA = ("score_max", "level_max")


class _LabelSums(Struct):
    """The columns of `hour_labels`, after its key."""

    clips: int = 0
    seconds: float = 0
    energy: float = 0


class _HourSums(Struct):
    """The columns of `hours`, after its key."""

    clips: int = 0
    bytes: int = 0
    scored: int = 0
    flagged: int = 0
    silent: int = 0
    named: int = 0
    unknown: int = 0
    related: int = 0
    unrelated: int = 0
    heard_seconds: float = 0
    energy: float = 0
    score_sum: float = 0
    threshold_sum: float = 0
    named_seconds: float = 0
    related_seconds: float = 0
    related_energy: float = 0
    trend_clips: int = 0
    trend_sum: float = 0
    score_max: float | None = None
    level_max: float | None = None

    def add(self, found: Finding, sign: int, seconds: float, energy: float) -> None:
        score, level = found.score, found.level
        self.clips += sign
        if found.verdict == "anomaly":
            self.flagged += sign
        elif found.verdict == "silent":
            self.silent += sign
        if level is not None:
            self.heard_seconds += seconds
            self.energy += energy
            if sign > 0 and (self.level_max is None or level > self.level_max):
                self.level_max = level
        if score is not None and found.threshold is not None:
            self.scored += sign
            self.score_sum += sign * score
            self.threshold_sum += sign * found.threshold
        if score is not None and sign > 0 and (self.score_max is None or score > self.score_max):
            self.score_max = score
        if found.trend is not None:
            self.trend_clips += sign
            self.trend_sum += sign * found.trend
        if found.label is not None:
            self.named += sign
            self.named_seconds += seconds
            self.unknown += sign * bool(found.unknown)
            self.unrelated += sign * (found.pollution == "unrelated")
        if found.pollution == "related":
            self.related += sign
            self.related_seconds += seconds
            self.related_energy += energy


def hour_of(time: float) -> int:
    return int(time // HOUR) * HOUR


def mean_level(energy: float | None, seconds: float | None, calibration: float | None = None) -> float | None:
    """The energy mean in dB, of sums such as `energy` and `heard_seconds`."""
    if not energy or not seconds or energy <= 0 or seconds < 1e-6:
        return None
    return 10 * math.log10(energy / seconds) + (calibration or 0)


def roll_up(
    connection: Connection, scored: Mapping[int, Sequence[StoredClip]], deleted: bool = False
) -> None:
    """Add what was found in each sensor's clips, unless they are `deleted`, less what was found before."""
    by_hour: dict[tuple[int, int], _HourSums] = defaultdict(_HourSums)
    by_label: dict[tuple[int, int, str], _LabelSums] = defaultdict(_LabelSums)

    def add(sensor_id: int, clip: StoredClip, found: Finding, sign: int) -> None:
        hour, seconds = hour_of(clip.time), sign * clip.seconds
        level = found.laeq if found.level is None else found.level  # Tags hold only the weighted one.
        energy = 0.0 if level is None else seconds * 10 ** (level / 10)
        sums = by_hour[sensor_id, hour]
        sums.bytes += sign * len(clip.packet)
        sums.add(found, sign, seconds, energy)
        if found.label is not None and not found.unknown:
            named = by_label[sensor_id, hour, found.label]
            named.clips += sign
            named.seconds += seconds
            named.energy += energy

    for sensor_id, some in scored.items():
        for clip in some:
            if clip.before is not None:
                add(sensor_id, clip, clip.before, -1)
            if not deleted:
                add(sensor_id, clip, clip.found, 1)
    _write(connection, hours, _HourSums.__struct_fields__, by_hour)
    _write(connection, hour_labels, _LabelSums.__struct_fields__, by_label)


def _write(connection: Connection, table: Table, summed: tuple[str, ...], sums: Mapping[Any, Struct]) -> None:
    if sums:
        names = *table.primary_key.columns.keys(), *summed
        values = zip(*[key + astuple(each) for key, each in sums.items()], strict=True)
        insert_all(connection, table, dict(zip(names, values, strict=True)), _adding(table, summed))


@cache
def _adding(table: Table, summed: tuple[str, ...]) -> str:
    changes = []
    for name in summed:
        old, new = f'{table.name}."{name}"', f'excluded."{name}"'
        larger = f"CASE WHEN {old} IS NULL OR {new} > {old} THEN {new} ELSE {old} END"
        changes.append(f'"{name}" = {larger}' if name in _MAXIMA else f'"{name}" = {old} + {new}')
    return f"ON CONFLICT ({', '.join(table.primary_key.columns.keys())}) DO UPDATE SET {', '.join(changes)}"
