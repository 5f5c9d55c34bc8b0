"""Work on stored clips that goes on in the background, in steps so short that ingest never waits long."""

import time
from collections.abc import Callable, Iterable

from sqlalchemy import Connection, select

from stapes.server.db.blocks.grouping import Key
from stapes.server.db.schema import facts, sensors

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
            while step(time.time()):
                if time.monotonic() > until:
                    self._rested_at = self._due_at = time.monotonic()
                    return
                time.sleep(0.002)  # Lets a waiting writer take the lock.


def wait_for_turn(connection: Connection) -> None:
    """Of several servers, only one takes a step at a time."""
    connection.execute(select(facts.c.name).where(facts.c.name == "identity").with_for_update())


def lock_sensors(connection: Connection, keys: Iterable[Key]) -> None:
    """So that their blocks may be changed."""
    theirs = select(sensors.c.id).where(sensors.c.id.in_({key.sensor_id for key in keys}))
    connection.execute(theirs.order_by(sensors.c.id).with_for_update(key_share=True))
