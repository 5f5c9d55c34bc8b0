"""Lost LoRaWAN frames, told from the gaps in a device's frame counter."""

import logging
import time
from dataclasses import dataclass, field

from sqlalchemy import Connection, bindparam, select, update

from stapes.server.db.database import upsert
from stapes.server.db.prepared import Prepared
from stapes.server.db.schema import AnyRow, frame_counts
from stapes.server.lorawan.messages import Uplink

log = logging.getLogger(__name__)

_LONGEST_GAP = 16_384  # LoRaWAN 1.0's MAX_FCNT_GAP. A longer jump is a counter that was set anew.
_LOGGED_GAP = 10
_RUNS_KEPT = 3
_GAPS_KEPT = 100
_OWN = frame_counts.c.sensor_id == bindparam("sensor")
_COUNTS = Prepared(select(frame_counts).where(_OWN).with_for_update())
_ADD = Prepared(lambda dialect: upsert(dialect, frame_counts).on_conflict_do_nothing())
_SAVE = Prepared(update(frame_counts).where(_OWN))


@dataclass
class CounterRun:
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


def lock_device(connection: Connection, sensor_id: int) -> AnyRow:
    """The sensor's counts. Take this lock before the sensor's own, and before storing its clips."""
    while (counts := _COUNTS.first(connection, {"sensor": sensor_id})) is None:
        first = {"sensor_id": sensor_id, "received_frames": 0, "lost_frames": 0, "runs": []}
        _ADD.run(connection, first)
    locked: AnyRow = counts
    return locked


def count_frame(connection: Connection, sensor_id: int, dev_eui: str, uplink: Uplink) -> None:
    """All ports share one counter, so every uplink is counted, whatever it holds."""
    counts = lock_device(connection, sensor_id)
    runs = [CounterRun(**run) for run in counts.runs if run["session"].startswith(dev_eui)]
    received, lost = count(runs, f"{dev_eui} {uplink.session}", uplink.counter, uplink.time or time.time())
    if lost >= _LOGGED_GAP:
        log.warning("%d frames of %s were lost, on the air or on their way here", lost, dev_eui)
    sums = {"received_frames": counts.received_frames + received, "lost_frames": counts.lost_frames + lost}
    _SAVE.run(connection, {"sensor": sensor_id, "runs": [vars(run) for run in runs], **sums})
