"""Packets that crash or hang a native decoder, which no `except` can catch, and blocks that are damaged.

The scoring process shows its current clip in memory that it shares with the server. If the process ends twice
at the same clip, that packet is set aside. Once is not enough: anyone may kill a process.
"""

import logging
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from mmap import mmap

from sqlalchemy import select, update

from stapes.codecs.container import pack_record
from stapes.codecs.registry import installed_class
from stapes.server.db.blocks.encoding import DamagedBlockError
from stapes.server.db.blocks.grouping import Key
from stapes.server.db.blocks.lookup import HAS_KEY, clips_in, packed_clip
from stapes.server.db.blocks.packing import rewrite, unpack_clips
from stapes.server.db.clip_rows import StoredClip
from stapes.server.db.clip_search import record_of
from stapes.server.db.database import Database
from stapes.server.db.schema import clip_blocks, clips
from stapes.server.fleet.sensor import get_sensor, save
from stapes.server.ingest.set_aside import HARMFUL, put_aside
from stapes.server.ingest.validation import Refused
from stapes.server.text import iso

log = logging.getLogger(__name__)

MARKER_BYTES = 16
PATIENCE_SECONDS = 30
_TIMES_ITS_LENGTH = 3


class CurrentClipMarker:
    def __init__(self, memory: mmap | None = None, suspects: Collection[int] = ()) -> None:
        self.suspects = frozenset(suspects)
        """The clips that were current when a process ended. They are not to be taken with others."""
        self._shown = memoryview(memory or bytearray(MARKER_BYTES)).cast("d")

    @contextmanager
    def holding(self, some: Sequence[StoredClip]) -> Iterator[None]:
        """The first clip stands for them all."""
        costly = {codec for codec in {clip.codec for clip in some} if not _has_fixed_cost(codec)}
        sound = sum(clip.seconds for clip in some if clip.codec in costly) if costly else 0
        self._shown[1] = time.monotonic() + _TIMES_ITS_LENGTH * sound
        self._shown[0] = some[0].id
        try:
            yield
        finally:
            self.empty()

    def empty(self) -> None:
        self._shown[0] = 0

    @property
    def clip_id(self) -> int:
        """0 for none."""
        return int(self._shown[0])

    def is_stuck(self) -> bool:
        return bool(self.clip_id) and time.monotonic() > self._shown[1] + PATIENCE_SECONDS


def _has_fixed_cost(codec: str) -> bool:
    kind = installed_class(codec)
    return kind is not None and kind.fixed_cost


def quarantine(database: Database, clip_id: int) -> None:
    """Set the clip's packet aside. Its row stays, with no bytes that a page or a later model could decode."""
    its = (clips.c.id == clip_id) & (clips.c.bytes > 0)
    with database.write() as connection:
        if packed := packed_clip(connection, clip_id):
            get_sensor(connection, packed[0].sensor_id, lock=True)
            unpack_clips(connection, {clip_id})
        if row := connection.execute(select(clips).where(its)).first():
            save(connection, get_sensor(connection, row.sensor_id, lock=True))  # Voids a rival's batch.
            put_aside(connection, row.sensor_id, [Refused(HARMFUL, pack_record(record_of(row)))])
            connection.execute(update(clips).where(its).values(packet=b"", bytes=0))


def quarantine_block(database: Database, key: Key) -> None:
    """Set a damaged block's bytes aside, so that the sensor's other clips can be read, scored and deleted."""
    with database.write() as connection:
        sensor = get_sensor(connection, key.sensor_id, lock=True)
        try:
            clips_in(connection, key)  # Another server may have replaced it.
        except DamagedBlockError:
            block = connection.execute(select(clip_blocks).where(HAS_KEY), key._asdict()).one()
            span = f"from {iso(block.first_time)} to {iso(block.last_time)}"
            reason = f"the block of its {block.clips} clips {span} is damaged"
            rewrite(connection, key, [])
            put_aside(connection, sensor.id, [Refused(reason, block.data)])
            log.error("%s: %s, and is set aside: check the disk", sensor.name, reason)
