"""Lost LoRaWAN frames, told from the gaps in a device's frame counter."""

import logging
import time
from collections.abc import Collection, Mapping

from msgspec import Struct, field, json
from sqlalchemy import Connection, select

from stapes.server.db.prepared import Prepared
from stapes.server.db.schema import AnyRow, frame_counts
from stapes.server.db.sets import Columns, among, insert_new, update_all
from stapes.server.lorawan.messages import Uplink

log = logging.getLogger(__name__)

_LONGEST_GAP = 16_384  # LoRaWAN 1.0's MAX_FCNT_GAP. A longer jump is a counter that was set anew.
_LOGGED_GAP = 10
_RUNS_KEPT = 3
_GAPS_KEPT = 100
_COLUMNS = "sensor_id", "received_frames", "lost_frames", "runs"
_IN_ORDER = select(*frame_counts.c[_COLUMNS]).order_by(frame_counts.c.sensor_id).with_for_update()
_LOCKED = Prepared(lambda dialect: _IN_ORDER.where(among(dialect, frame_counts.c.sensor_id)))


class CounterRun(Struct, array_like=True):
    """Counters that rose without starting over."""

    session: str
    first: int
    last: int
    began: float
    ended: float
    gaps: list[list[int]] = field(default_factory=list)
    """The latest ranges that a late frame may still fill, each without its end."""

    def skip(self, start: int, end: int) -> int:
        if start < end:
            self.gaps = [*self.gaps, [start, end]][-_GAPS_KEPT:]
        return max(0, end - start)

    def fill(self, counter: int) -> bool:
        for start, end in self.gaps:
            if start <= counter < end:
                self.gaps.remove([start, end])
                self.skip(start, counter)
                self.skip(counter + 1, end)
                return True
        return False


def count(runs: list[CounterRun], session: str, counter: int, when: float) -> tuple[int, int]:
    """Take a frame into the runs. Gives the change in frames received, and in frames lost."""
    same = [run for run in runs if run.session == session]
    run = next((run for run in reversed(same) if run.began <= when), same[0] if same else None)
    if run and run.fill(counter):
        return 1, -1
    if run and 0 < counter - run.last <= _LONGEST_GAP:
        lost, run.last, run.ended = run.skip(run.last + 1, counter), counter, max(when, run.ended)
        return 1, lost
    if run and 0 < run.first - counter <= _LONGEST_GAP and when <= run.began:
        lost, run.first, run.began = run.skip(counter + 1, run.first), counter, when
        return 1, lost
    if run and (counter == run.last or when <= run.ended):  # It came before, by this route or another.
        return 0, 0
    new, lost = CounterRun(session, counter, counter, when, when), 0
    if runs and when >= runs[-1].ended and 1 < counter <= _LONGEST_GAP:
        new.first, lost = 1, new.skip(1, counter)  # A counter starts over at 0, or in some stacks at 1.
    runs[:] = sorted([*runs, new], key=lambda each: each.began)[-_RUNS_KEPT:]
    return 1, lost


_RUNS = json.Decoder(list[CounterRun])


def lock_devices(connection: Connection, sensor_ids: Collection[int]) -> list[AnyRow]:
    """The sensors' counts. Take these locks before the sensors' own, and before storing their clips."""
    found = _LOCKED.all(connection, {"ids": list(sensor_ids)})
    while new := sorted(set(sensor_ids) - {row.sensor_id for row in found}):
        insert_new(connection, frame_counts, _by_column([(sensor_id, 0, 0, "[]") for sensor_id in new]))
        found += _LOCKED.all(connection, {"ids": new})
    return found


def count_frames(connection: Connection, uplinks: Mapping[int, tuple[str, Uplink]]) -> None:
    """By sensor, its DevEUI and an uplink. All ports share one counter, so every uplink is counted."""
    rows = []
    for sensor_id, received_before, lost_before, stored_runs in lock_devices(connection, uplinks):
        dev_eui, uplink = uplinks[sensor_id]
        runs = [run for run in _RUNS.decode(stored_runs) if run.session.startswith(dev_eui)]
        session = f"{dev_eui} {uplink.session}"
        received, lost = count(runs, session, uplink.counter, uplink.time or time.time())
        if lost >= _LOGGED_GAP:
            log.warning("%d frames of %s were lost, on the air or on their way here", lost, dev_eui)
        rows.append((sensor_id, received_before + received, lost_before + lost, json.encode(runs).decode()))
    if rows:
        update_all(connection, frame_counts, _by_column(rows))


def _by_column(rows: list[tuple[int, int, int, str]]) -> Columns:
    return dict(zip(_COLUMNS, zip(*rows, strict=True), strict=True))
