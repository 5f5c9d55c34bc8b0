"""What each phone heard at each place, by quarter hour, kept in step with the clips and outliving them.

A walker gives nearly every clip another place, so a row packs all of a quarter's places of one source.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from sqlalchemy import ColumnElement, Connection, bindparam, delete, insert, select, update

from stapes.server.db.clip_rows import StoredClip
from stapes.server.db.prepared import Prepared
from stapes.server.db.schema import clips, place_sums, sensors
from stapes.server.db.verdicts import ClipVerdict
from stapes.server.fleet.sensor import get_sensor
from stapes.server.survey.spans import QUARTER
from stapes.server.survey.summing import quarter_of

PLACE = np.dtype([(name, "<f8") for name in ("latitude", "longitude", "clips", "seconds", "energy")])
"""A row's `places` is an array of these. It is sorted by position, and so tells no order of visits."""

_Key = tuple[int, int, str]
"""A sensor, a quarter and a source."""
_Entry = tuple[_Key, tuple[float, ...]]

_IS_LOCATED = clips.c.latitude.is_not(None)
_SUMMED = select(*clips.c["sensor_id", "time", "source", "latitude", "longitude", "seconds", "laeq"]).where(
    _IS_LOCATED, clips.c.laeq.is_not(None), clips.c.verdict != ClipVerdict.SILENT
)
_POSITION = Prepared(
    select(*clips.c["latitude", "longitude"]).where(clips.c.id == bindparam("clip"), _IS_LOCATED)
)
_KEY = place_sums.primary_key.columns.keys()
_TAKING = Prepared(
    delete(place_sums)
    .where(*(place_sums.c[name] == bindparam(name) for name in _KEY))
    .returning(place_sums.c.places)
)
_ADDING = Prepared(insert(place_sums))


def sum_places(connection: Connection, sensor_id: int, scored: Sequence[StoredClip]) -> None:
    """Add what was found, less what an earlier scoring had added. The caller has locked the sensor."""
    entries = []
    for clip in scored:
        if position := _POSITION.first(connection, {"clip": clip.id}):
            for found, sign in ((clip.before, -1), (clip.found, 1)):
                if found and found.laeq is not None and found.verdict != ClipVerdict.SILENT:
                    row = sensor_id, clip.time, found.source, *position, clip.seconds, found.laeq
                    entries.append(_entry(row, sign))
    _add(connection, entries)


def withdraw(connection: Connection, chosen: ColumnElement[bool]) -> None:
    """Erase these clips' places, and take them out of the sums."""
    for sensor_id in sorted(connection.scalars(select(clips.c.sensor_id).where(chosen).distinct())):
        get_sensor(connection, sensor_id, lock=True)
        own = chosen & (clips.c.sensor_id == sensor_id)
        _add(connection, [_entry(row, -1) for row in connection.execute(_SUMMED.where(own))])
        connection.execute(update(clips).where(own).values(latitude=None, longitude=None))


def places_between(connection: Connection, start: int, end: int) -> Iterator[Sequence[Any]]:
    """Rows of a phone, a source and its places. A quarter that the span cuts is read from its clips."""
    first = min(start + -start % QUARTER, end)
    last = max(quarter_of(end), first)
    whole = select(*place_sums.c["sensor_id", "source", "places"])
    yield from connection.execute(whole.where(place_sums.c.start >= first, place_sums.c.start < last))
    of_phones = clips.c.sensor_id.in_(select(sensors.c.id).where(sensors.c.kind == "phone"))
    for since, until in ((start, first), (last, end)):
        cut = connection.execute(_SUMMED.where(of_phones, clips.c.time >= since, clips.c.time < until))
        for (sensor_id, _, source), places in _by_key(map(_entry, cut)).items():
            yield sensor_id, source, np.array(places, PLACE).tobytes()


def _entry(row: Sequence[Any], sign: int = 1) -> _Entry:
    """Of a row of `_SUMMED`."""
    sensor_id, time, source, latitude, longitude, seconds, laeq = row
    energy = seconds * 10 ** (round(10 * laeq) / 100)  # As it is stored, so that it can be taken back.
    place = latitude, longitude, sign, sign * seconds, sign * energy
    return (sensor_id, quarter_of(time), source or ""), place


def _by_key(entries: Iterable[_Entry]) -> dict[_Key, list[tuple[float, ...]]]:
    grouped = defaultdict(list)
    for key, place in entries:
        grouped[key].append(place)
    return grouped


def _add(connection: Connection, entries: Iterable[_Entry]) -> None:
    for (sensor_id, start, source), changes in _by_key(entries).items():
        key = {"sensor_id": sensor_id, "start": start, "source": source}
        stored = _TAKING.first(connection, key)
        sums = {place[:2]: place[2:] for place in np.frombuffer(stored[0] if stored else b"", PLACE).tolist()}
        for place in changes:
            sums[place[:2]] = tuple(map(sum, zip(sums.get(place[:2], (0, 0, 0)), place[2:], strict=True)))
        if left := sorted(position + own for position, own in sums.items() if own[0] > 0):
            _ADDING.run(connection, key | {"places": np.array(left, PLACE).tobytes()})
