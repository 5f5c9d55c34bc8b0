"""The scorer. Any number of them may share a database: each change to a sensor is made once, as a whole."""

import logging
import random
import time
from collections import deque
from collections.abc import Callable, Iterable

from sqlalchemy import select, text
from sqlalchemy.exc import OperationalError

from stapes.server.db.database import Database
from stapes.server.db.schema import clips, sensors
from stapes.server.fleet import liveness
from stapes.server.fleet.sensor import is_unchanged, try_to_claim
from stapes.server.scoring.model_store import ModelCache
from stapes.server.scoring.monitors import MonitorCache
from stapes.server.scoring.quarantine import CurrentClipMarker
from stapes.server.scoring.sensor_batch import SensorBatch

log = logging.getLogger(__name__)

_WITH_NEW = select(clips.c.sensor_id).where(text("pending")).distinct().order_by(clips.c.sensor_id)
_WITH_OLD = select(sensors.c.id).where(sensors.c.rescoring.is_not(None))
_HISTORY_SECONDS = 0.5
_REST_SECONDS = 60
# Sensors share a commit up to these limits. Ingest waits while it is written.
_GROUP_SENSORS, _GROUP_SECONDS = 200, 0.25

_Compute = Callable[[SensorBatch], None]


class Scorer:
    def __init__(self, database: Database, marker: CurrentClipMarker | None = None) -> None:
        self.database = database
        self.cache = ModelCache(database, marker=marker)
        self._monitors = MonitorCache(self.cache)
        self.listening_since = time.time()
        self.is_behind = False
        """Whether the latest round may have left clips that were already waiting."""
        self._resting: dict[int, float] = {}
        with database.read() as connection:
            suspected = select(clips.c.sensor_id).where(clips.c.id.in_(self.cache.marker.suspects))
            self._risky = set(connection.scalars(suspected))

    def round(self) -> int:
        """Score a batch of each sensor with new clips, and some history. Gives the number of batches."""
        with self.database.read() as connection:
            new, old = (list(connection.scalars(query)) for query in (_WITH_NEW, _WITH_OLD))
        # Neighbours in the tables share a commit. Several servers begin at different places.
        first = random.randrange(len(new) + 1)
        new = new[first:] + new[:first]
        # Those that are open here come first. The risky come last, since this process may then end again.
        new.sort(key=lambda sensor_id: (sensor_id in self._risky, sensor_id not in self._monitors))
        self.is_behind = False
        batches = self._run(new, self._score_pending)
        deadline = time.monotonic() + _HISTORY_SECONDS
        for sensor_id in old:
            batches += self._run([sensor_id], self._rescore)
            if time.monotonic() > deadline:
                break
        return batches

    def drain(self) -> None:
        """Work until nothing is left."""
        while self.round():
            pass

    def sweep(self, now: float) -> None:
        """Notice the sensors that have gone quiet, or come back."""
        with self.database.read() as connection:
            changed = liveness.changed_sensors(connection, now, self.listening_since)
        self._run(changed, lambda batch: self._check_presence(batch, now))

    def _score_pending(self, batch: SensorBatch) -> None:
        batch.score_pending()
        self.is_behind |= batch.is_full
        if batch.sensor.recent.absent:
            self._check_presence(batch, time.time())

    def _rescore(self, batch: SensorBatch) -> None:
        batch.rescore()
        self.is_behind = True

    def _check_presence(self, batch: SensorBatch, now: float) -> None:
        batch.sensor.set_absence(
            liveness.absence(batch.connection, batch.sensor.id, now, self.listening_since)
        )

    def _run(self, sensor_ids: Iterable[int], compute: _Compute) -> int:
        """A batch of each sensor, in groups. If a group fails, each of its sensors is tried alone."""
        now, count = time.monotonic(), 0
        waiting = deque(each for each in sensor_ids if self._resting.get(each, 0) <= now)
        while waiting:
            group: list[int] = []
            try:
                count += self._run_group(waiting, group, compute)
            except OperationalError:
                raise
            except Exception:
                if len(group) > 1:
                    count += sum(self._run([each], compute) for each in group)
                else:
                    log.exception("sensor %d could not be scored, and rests for %d s", *group, _REST_SECONDS)
                    self._resting[group[0]] = time.monotonic() + _REST_SECONDS
        return count

    def _run_group(self, waiting: deque[int], group: list[int], compute: _Compute) -> int:
        """Move sensors from `waiting` to `group`, and commit their batches together."""
        batches, deadline = [], time.monotonic() + _GROUP_SECONDS
        group.append(waiting.popleft())
        with self.database.read() as connection:
            while True:
                if sensor := try_to_claim(connection, group[-1]):
                    batches.append(SensorBatch(connection, self.cache, self._monitors, sensor))
                    compute(batches[-1])
                is_full = len(group) == _GROUP_SENSORS or time.monotonic() > deadline
                if is_full or not waiting or waiting[0] in self._risky:
                    break
                group.append(waiting.popleft())
            if not batches:
                return 0
            # SQLite's one lock is taken only now, so that ingest goes on meanwhile. If a sensor has
            # changed since, its work is done again in the next round.
            with self.database.writing(connection):
                is_locked = not self.database.is_sqlite
                written = [each for each in batches if is_locked or is_unchanged(connection, each.sensor)]
                for batch in written:
                    batch.write()
        for batch in written:
            batch.keep_open()
        return len(batches)
