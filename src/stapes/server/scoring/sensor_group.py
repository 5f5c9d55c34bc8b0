"""The sensors that share a commit: first all reading and computing, then all writing, table by table."""

import time
from collections.abc import Sequence
from itertools import groupby
from operator import attrgetter

from sqlalchemy import Connection

from stapes.server.db.blocks.packing import as_rows
from stapes.server.db.clip_rows import GROUP_CLIPS, MOST_CLIPS, one_batch, pending_rows, save_findings
from stapes.server.db.rollups import roll_up
from stapes.server.fleet.sensor import Sensor, save, try_to_claim, unchanged
from stapes.server.scoring.feeding import feed_together
from stapes.server.scoring.model_store import ModelCache, delete_revisions
from stapes.server.scoring.monitors import MonitorCache, save_monitors
from stapes.server.scoring.sensor_batch import SensorBatch

GROUP_SECONDS = 0.25
"""After so long, a group begins no other sensor's batch. On PostgreSQL, its sensors are locked all along."""


class SensorGroup:
    def __init__(
        self, connection: Connection, cache: ModelCache, monitors: MonitorCache, sensor_ids: Sequence[int]
    ) -> None:
        self.connection, self._cache, self._monitors = connection, cache, monitors
        claimed = try_to_claim(connection, sensor_ids)
        self.batches = [SensorBatch(connection, cache, monitors, sensor) for sensor in claimed]
        self.left: list[int] = []
        """The sensors for which it had no room or time."""
        self.is_full = False
        """Whether a batch may have left new clips of its sensor."""

    @property
    def sensors(self) -> list[Sensor]:
        return [batch.sensor for batch in self.batches]

    def score_pending(self) -> None:
        connection, deadline = self.connection, time.monotonic() + GROUP_SECONDS
        waiting = {batch.sensor.id: batch for batch in self.batches}
        rows = pending_rows(connection, list(waiting))
        pending = {sensor_id: list(its) for sensor_id, its in groupby(rows, attrgetter("sensor_id"))}
        is_cut = len(rows) == GROUP_CLIPS
        if is_cut and len(pending) > 1:
            pending.popitem()  # It may have more.
        states = self._monitors.unknown_states(connection, [waiting[each].sensor for each in pending])
        self.batches = []
        for sensor_id, its in pending.items():
            batch = waiting.pop(sensor_id)
            batch.begin(one_batch(connection, its[:MOST_CLIPS]), states)
            self.batches.append(batch)
            self.is_full |= len(batch.scored) < len(its)
            if time.monotonic() > deadline:
                break
        self.left = [each for each in waiting if is_cut or each in pending]
        if sharing := [batch for batch in self.batches if batch.shared]:
            feeds = [(batch.opened, batch.shared) for batch in sharing if batch.opened]
            for batch, fed in zip(sharing, feed_together(self._cache, feeds), strict=True):
                batch.finish(fed)

    def commit(self) -> None:
        """SQLite's one lock is taken only now, so that ingest goes on meanwhile.

        If a sensor has changed since it was read, its work is done again in the next round.
        """
        database, batches = self._cache.database, self.batches
        with database.writing(self.connection):
            if database.is_sqlite:
                valid = unchanged(self.connection, [batch.sensor for batch in batches])
                batches = [batch for batch in batches if batch.sensor.id in valid]
            self._write(batches)
        for batch in batches:
            if batch.opened:
                self._monitors.keep(batch.sensor, batch.opened)

    def _write(self, batches: Sequence[SensorBatch]) -> None:
        connection = self.connection
        for batch in batches:
            batch.store_models()
        old = {batch.sensor.id: [clip.time for clip in batch.scored] for batch in batches if batch.is_old}
        with as_rows(connection, old):
            save_findings(connection, [clip for batch in batches for clip in batch.scored])
        roll_up(connection, {batch.sensor.id: batch.scored for batch in batches})
        for batch in batches:
            batch.write()
        save_monitors(connection, [(batch.sensor, batch.opened) for batch in batches if batch.opened])
        save(connection, *[batch.sensor for batch in batches])
        for batch in batches:
            if batch.sensor.model_id != batch.model_before:
                delete_revisions(connection, batch.sensor.id, batch.sensor.model_id)
