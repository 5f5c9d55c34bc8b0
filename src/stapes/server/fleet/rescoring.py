"""Scoring a sensor's stored clips again, newest first. It changes verdicts and sums, but no alarm."""

from dataclasses import dataclass
from operator import attrgetter

from sqlalchemy import Connection, select, text, update

from stapes.server.db.clip_filter import ClipFilter
from stapes.server.db.clip_rows import MOST_CLIPS, SELECTION, StoredClip, deleted_until, one_batch
from stapes.server.db.clip_search import find_clips
from stapes.server.db.schema import clips, hours
from stapes.server.fleet.sensor import Sensor

_AFTER_ALL = 1e12
_SCORED = ClipFilter(settled=True, with_packet=True)
_WAITING = text("verdict = 'waiting'")  # Spelled as in the partial index.
WITH_WAITING = select(clips.c.sensor_id).where(_WAITING).distinct()


@dataclass
class Progress:
    everything: bool
    """Otherwise only clips that lack a score or a label get one."""
    time: float = _AFTER_ALL
    clip_id: int = 0


def begin(connection: Connection, sensor: Sensor, everything: bool) -> None:
    everything = everything or bool(sensor.rescoring and sensor.rescoring["everything"])
    sensor.rescoring = vars(Progress(everything))
    if everything and sensor.model_id is not None:  # A maximum cannot be taken back clip by clip.
        whole = hours.c.hour > (deleted_until(connection, sensor.id) or 0)
        connection.execute(update(hours).where(hours.c.sensor_id == sensor.id, whole).values(score_max=None))


def wake_waiting(connection: Connection, sensor_id: int) -> None:
    """Let the clips that waited for weights or a model be scored as if they had just come."""
    waiting = update(clips).where(_WAITING, clips.c.sensor_id == sensor_id)
    connection.execute(waiting.values(pending=True))


def next_clips(connection: Connection, sensor: Sensor, progress: Progress) -> list[StoredClip]:
    """Also moves the sensor's progress past them."""
    earlier = find_clips(connection, sensor.id, MOST_CLIPS, _SCORED, after=(progress.time, progress.clip_id))
    taken = one_batch(connection, map(attrgetter(*SELECTION.selected_columns.keys()), earlier))
    sensor.rescoring = vars(Progress(progress.everything, taken[-1].time, taken[-1].id)) if taken else None
    return taken
