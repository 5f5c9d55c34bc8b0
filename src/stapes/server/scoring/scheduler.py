"""The scorer. Any number of them may share a database: each change to a sensor is made once, as a whole."""

import logging
import random
import time
from collections.abc import Callable

from sqlalchemy import select, text
from sqlalchemy.exc import OperationalError

from stapes.server.db.database import Database
from stapes.server.db.schema import clips, sensors
from stapes.server.fleet import liveness
from stapes.server.fleet.sensor import try_to_claim
from stapes.server.scoring.model_store import ModelCache
from stapes.server.scoring.monitors import MonitorCache
from stapes.server.scoring.quarantine import CurrentClipMarker
from stapes.server.scoring.sensor_batch import SensorBatch

log = logging.getLogger(__name__)

_WITH_NEW = select(clips.c.sensor_id).where(text("pending")).distinct()
_WITH_OLD = select(sensors.c.id).where(sensors.c.rescoring.is_not(None))
_HISTORY_SECONDS = 0.5
_REST_SECONDS = 60


class Scorer:
    def __init__(self, database: Database, marker: CurrentClipMarker | None = None) -> None:
        self.database = database
        self.cache = ModelCache(database, marker=marker)
        self._monitors = MonitorCache(self.cache)
        self.listening_since = time.time()
        self._resting: dict[int, float] = {}
        with database.read() as connection:
            suspected = select(clips.c.sensor_id).where(clips.c.id.in_(self.cache.marker.suspects))
            self._risky = set(connection.scalars(suspected))

    def round(self) -> int:
        """Score a batch of each sensor with new clips, and some history. Gives the number of batches."""
        with self.database.read() as connection:
            new, old = (list(connection.scalars(query)) for query in (_WITH_NEW, _WITH_OLD))
        random.shuffle(new)  # Several servers then seldom want the same sensor.
        new.sort(key=self._risky.__contains__)  # The others are served before this process may end again.
        batches = sum(self._run_batch(sensor_id, self._score_pending) for sensor_id in new)
        deadline = time.monotonic() + _HISTORY_SECONDS
        for sensor_id in old:
            batches += self._run_batch(sensor_id, SensorBatch.rescore)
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
        for sensor_id in changed:
            self._run_batch(sensor_id, lambda batch: self._check_presence(batch, now))

    def _score_pending(self, batch: SensorBatch) -> None:
        batch.score_pending()
        if batch.sensor.recent.absent:
            self._check_presence(batch, time.time())

    def _check_presence(self, batch: SensorBatch, now: float) -> None:
        batch.sensor.set_absence(
            liveness.absence(batch.connection, batch.sensor.id, now, self.listening_since)
        )

    def _run_batch(self, sensor_id: int, compute: Callable[[SensorBatch], None]) -> bool:
        if self._resting.get(sensor_id, 0) > time.monotonic():
            return False
        try:
            with self.database.read() as connection:
                if (sensor := try_to_claim(connection, sensor_id)) is None:
                    return False
                batch = SensorBatch(connection, self.cache, self._monitors, sensor)
                compute(batch)
                # SQLite's one lock is taken only now, so that ingest goes on meanwhile. If the sensor has
                # changed since, the work is done again.
                with self.database.writing(connection):
                    revision = select(sensors.c.revision).where(sensors.c.id == sensor_id)
                    if self.database.is_sqlite and connection.scalar(revision) != sensor.revision:
                        return True
                    batch.write()
            batch.keep_open()
        except OperationalError:
            raise
        except Exception:
            log.exception("sensor %d could not be scored, and rests for %d s", sensor_id, _REST_SECONDS)
            self._resting[sensor_id] = time.monotonic() + _REST_SECONDS
            return False
        return True
