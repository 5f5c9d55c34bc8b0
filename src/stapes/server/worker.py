"""The scoring process. Apart from the web server, it has its own core and cannot stall ingest."""

import gc
import logging
import os
import sys
import threading
import time
from collections import deque
from contextlib import suppress
from functools import partial
from mmap import mmap
from tempfile import TemporaryFile

from sqlalchemy.exc import DBAPIError

from stapes.server.admin.housekeeping import tidy_up
from stapes.server.assets.muting import end_due_mutes
from stapes.server.db.database import Database, cause_of
from stapes.server.errors import ServerError
from stapes.server.fleet import coverage
from stapes.server.health.disk import disk_space
from stapes.server.scoring.quarantine import MARKER_BYTES, CurrentClipMarker, quarantine
from stapes.server.scoring.scheduler import Scorer
from stapes.server.settings import Settings
from stapes.server.storage.growth import note_size
from stapes.server.storage.packer import pack_some
from stapes.server.storage.pruning import Pruner
from stapes.server.storage.upkeep import Upkeep
from stapes.util.child_process import ChildProcess, end_with_parent, module_command, parent_connection

log = logging.getLogger("stapes.server.worker")

COMMAND = module_command("stapes.server.worker")
_MOST_SUSPECTS = 1_000
_POLL_SECONDS = 0.2
_ROUND_SECONDS = 0.25
_SWEEP_SECONDS, _LONGEST_SWEEP_SECONDS = 5, 30
_SWEEP_SHARE = 0.002  # Of a core. A sweep reads every sensor, so a large fleet is swept less often.
_TIDY_SECONDS = 600
_RETRY_SECONDS = 2
_YOUNG_OBJECTS = 50_000  # More than a group makes, so that its objects are freed before the collector looks.
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}  # Its matrices are small.


def start_logging() -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S")
    logging.getLogger("stapes").setLevel(logging.INFO)


def supervise(settings: Settings, stopping: threading.Event) -> None:
    """Keep one scoring process running."""
    suspects: deque[int] = deque(maxlen=_MOST_SUSPECTS)
    culprit = 0
    with TemporaryFile() as shared:
        shared.truncate(MARKER_BYTES)
        marker = CurrentClipMarker(mmap(shared.fileno(), MARKER_BYTES))
        while not stopping.is_set():
            child = ChildProcess(COMMAND, stdout=shared, defaults=_ONE_THREAD)
            with suppress(OSError):
                child.connection.send((settings.data, settings.database, list(suspects), culprit))
            while child.is_running and not marker.is_stuck() and not stopping.wait(_POLL_SECONDS):
                pass
            status = child.kill()  # A batch is one transaction, so this loses nothing.
            clip_id = marker.clip_id
            marker.empty()
            if clip_id in suspects:
                culprit = clip_id
            elif clip_id:
                suspects.append(clip_id)
            if not stopping.wait(0 if clip_id else _RETRY_SECONDS):
                place = f" at clip {clip_id}" if clip_id else ""
                log.error("the scoring process ended with status %s%s, and starts again", status, place)


def _work(database: Database, marker: CurrentClipMarker, culprit: int) -> None:
    if culprit:
        quarantine(database, culprit)
    scorer, sweep_at, tidy_at = Scorer(database, marker), 0.0, 0.0
    upkeep = Upkeep(Pruner(database).step, partial(pack_some, database))
    gc.freeze()
    gc.set_threshold(_YOUNG_OBJECTS, 1, 1)
    while True:
        began = time.monotonic()
        try:
            scorer.round()
            if began > sweep_at:
                used = time.process_time()
                _sweep(database, scorer, time.time())
                pause = (time.process_time() - used) / _SWEEP_SHARE
                sweep_at = began + min(max(pause, _SWEEP_SECONDS), _LONGEST_SWEEP_SECONDS)
            if began > tidy_at:
                tidy_at = began + _TIDY_SECONDS
                tidy_up(database, time.time())
                note_size(database, time.time())
            upkeep.take_turn()
        except DBAPIError as error:
            log.error("the database failed, so scoring waits: %s", cause_of(error))
            time.sleep(_RETRY_SECONDS)
            scorer.listening_since = time.time()
        else:
            # Clips cost far less in one round than in a round each, so new ones gather meanwhile.
            time.sleep(0 if scorer.is_behind else max(0, began + _ROUND_SECONDS - time.monotonic()))


def _sweep(database: Database, scorer: Scorer, now: float) -> None:
    if (space := disk_space(database)) and space.is_full:
        scorer.listening_since = now  # No sensor is to blame for its silence.
        return
    scorer.sweep(now)
    end_due_mutes(database, now)
    with database.write() as connection:
        coverage.note_scoring(connection, now)


def main() -> None:
    """Its standard output is its `CurrentClipMarker`'s file."""
    start_logging()
    parent = parent_connection()
    try:
        folder, url, suspects, culprit = parent.recv()
    except EOFError:
        return
    marker = CurrentClipMarker(mmap(sys.stdout.fileno(), MARKER_BYTES), suspects)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # A library may print.
    threading.Thread(target=end_with_parent, args=[parent], daemon=True).start()
    try:
        _work(Database.open(folder, url, create=False, durable=False), marker, culprit)
    except ServerError as error:
        log.error("%s", error)
    except Exception:
        log.exception("scoring failed")
    os._exit(1)  # A normal exit would wait for the libraries' threads.


if __name__ == "__main__":
    main()
