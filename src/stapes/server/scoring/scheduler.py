"""The scorer. Any number of them may share a database: each change to a sensor is made once, as a whole."""

import logging
import random
import time
from collections import deque
from collections.abc import Callable, Iterable

from sqlalchemy import Connection, select, text
from sqlalchemy.exc import OperationalError

from stapes.server.db.blocks.encoding import DamagedBlockError
from stapes.server.db.database import Database
from stapes.server.db.prepared import Prepared
from stapes.server.db.schema import clips, sensors
from stapes.server.fleet import liveness
from stapes.server.fleet.sensor import Sensor
from stapes.server.scoring.model_store import ModelCache
from stapes.server.scoring.monitors import MonitorCache
from stapes.server.scoring.quarantine import CurrentClipMarker, quarantine_block
from stapes.server.scoring.sensor_group import SensorGroup

log = logging.getLogger(__name__)

_PENDING = select(clips.c.sensor_id).where(text("pending")).distinct()
_WITH_NEW = Prepared(_PENDING.order_by(clips.c.sensor_id))
_WITH_OLD = Prepared(select(sensors.c.id).where(sensors.c.rescoring.is_not(None)))
_HISTORY_SECONDS = 0.5
_REST_SECONDS = 60
_GROUP_SENSORS = 200

_Compute = Callable[[SensorGroup], None]


class Scorer:
    def __init__(self, database: Database, marker: CurrentClipMarker | None = None) -> None:
        self.database = database
        self.cache = ModelCache(database, marker=marker)
        self._monitors = MonitorCache(self.cache)
        self.listening_since = time.time()
        self.is_behind = False
        """Whether the latest round may have left clips that were already waiting."""
        self._resting: dict[int, float] = {}
        self._group_size = _GROUP_SENSORS
        self._risky = self._with_suspects()

    def round(self) -> int:
        """Score a batch of each sensor with new clips, and some history. Gives the number of batches."""
        with self.database.read() as connection:
            new, old = ([each for (each,) in query.all(connection, {})] for query in (_WITH_NEW, _WITH_OLD))
        # Neighbours in the tables share a commit. Several servers begin at different places.
        first = random.randrange(len(new) + 1)
        new = new[first:] + new[:first]
        # Those that are open here come first. The risky come last, since this process may then end again.
        new.sort(key=lambda sensor_id: (sensor_id in self._risky, sensor_id not in self._monitors))
        self.is_behind = False
        batches = self._run(new, self._score_pending)
        self._risky = self._risky and self._with_suspects()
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
        self._run(changed, lambda group: self._check_presence(group.connection, group.sensors, now))

    def _with_suspects(self) -> set[int]:
        """The sensors with a new clip at which a process has ended."""
        with self.database.read() as connection:
            return set(connection.scalars(_PENDING.where(clips.c.id.in_(self.cache.marker.suspects))))

    def _score_pending(self, group: SensorGroup) -> None:
        group.score_pending()
        self.is_behind |= group.is_full
        absent = [sensor for sensor in group.sensors if sensor.recent.absent]
        self._check_presence(group.connection, absent, time.time())

    def _rescore(self, group: SensorGroup) -> None:
        for batch in group.batches:
            batch.rescore()
            self.is_behind = True

    def _check_presence(self, connection: Connection, some: list[Sensor], now: float) -> None:
        reasons = liveness.absences(connection, [sensor.id for sensor in some], now, self.listening_since)
        for sensor, reason in zip(some, reasons, strict=True):
            sensor.set_absence(reason)

    def _run(self, sensor_ids: Iterable[int], compute: _Compute) -> int:
        """A batch of each sensor, in groups. If a group fails, each of its sensors is tried alone."""
        now, count = time.monotonic(), 0
        waiting = deque(each for each in sensor_ids if self._resting.get(each, 0) <= now)
        while waiting:
            # A suspect may have stood for a whole group. Until it is scored, the marker must show who fails.
            size = 1 if waiting[-1] in self._risky else min(self._group_size, len(waiting))
            taken = [waiting.popleft() for _ in range(size)]
            try:
                group = self._run_group(taken, compute)
            except OperationalError:
                raise
            except DamagedBlockError as error:
                quarantine_block(self.database, error.key)
                waiting.extendleft(reversed(taken))
            except Exception:
                if len(taken) > 1:
                    count += sum(self._run([each], compute) for each in taken)
                else:
                    log.exception("sensor %d could not be scored, and rests for %d s", *taken, _REST_SECONDS)
                    self._resting[taken[0]] = time.monotonic() + _REST_SECONDS
            else:
                count += len(group.batches)
                waiting.extendleft(reversed(group.left))
                # What a group claims and leaves, it has read in vain and kept from other servers.
                fitting = len(group.batches) + 1 if group.left else self._group_size * 3 // 2
                self._group_size = min(fitting, _GROUP_SENSORS)
        return count

    def _run_group(self, sensor_ids: list[int], compute: _Compute) -> SensorGroup:
        with self.database.read() as connection:
            group = SensorGroup(connection, self.cache, self._monitors, sensor_ids)
            compute(group)
            if group.batches:
                group.commit()
        return group
