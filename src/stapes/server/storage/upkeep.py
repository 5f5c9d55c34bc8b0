"""Work on stored clips that goes on in the background, in steps so short that ingest never waits long."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from sqlalchemy import Connection, select
from sqlalchemy.exc import OperationalError

from stapes.server.db.blocks.encoding import DamagedBlockError
from stapes.server.db.database import Database
from stapes.server.db.schema import facts, sensors
from stapes.server.scoring.quarantine import quarantine_block

log = logging.getLogger(__name__)

STEP_ROWS = 500
STEP_BLOCKS = 8

_REST_SECONDS = 60
_SHARE = 0.25
"""While there is much to do, it takes so much of the scoring process's time."""
_LONGEST_TURN_SECONDS = 1


class Upkeep:
    def __init__(self, *steps: Callable[[float], bool]) -> None:
        """Each is given the time, and says whether more may be left. A later one waits for the earlier."""
        self._steps = steps
        self._rested_at = self._due_at = time.monotonic()

    def take_turn(self) -> None:
        """Call it between rounds of scoring."""
        began = time.monotonic()
        if began < self._due_at:
            return
        until = began + min((began - self._rested_at) * _SHARE / (1 - _SHARE), _LONGEST_TURN_SECONDS)
        self._due_at = began + _REST_SECONDS
        for step in self._steps:
            while _tried(step):
                if time.monotonic() > until:
                    self._rested_at = self._due_at = time.monotonic()
                    return
                time.sleep(0.002)  # Lets a waiting writer take the lock.


def _tried(step: Callable[[float], bool]) -> bool:
    try:
        return step(time.time())
    except OperationalError:
        raise
    except Exception:
        log.exception("packing or retention failed, and rests for %d s", _REST_SECONDS)
        return False


@contextmanager
def stepping(database: Database) -> Iterator[Connection]:
    """A step's transaction, for one server at a time. A damaged block undoes it, and is set aside."""
    try:
        with database.write() as connection:
            connection.execute(select(facts.c.name).where(facts.c.name == "identity").with_for_update())
            yield connection
    except DamagedBlockError as error:
        quarantine_block(database, error.key)


def lock_sensors(connection: Connection, sensor_ids: Iterable[int]) -> None:
    """Before their contacts and clips, as scoring and actions do, so that none of them deadlocks."""
    theirs = select(sensors.c.id).where(sensors.c.id.in_(set(sensor_ids)))
    connection.execute(theirs.order_by(sensors.c.id).with_for_update(key_share=True))
