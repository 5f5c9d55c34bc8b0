"""LoRaWAN frames that wait in `set_aside` for their sensor or port, and the finding of that port."""

import hashlib
import time
from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, LargeBinary, delete, func, select, update

from stapes.codecs.container import Record
from stapes.errors import StapesError
from stapes.server.db.blocks.lookup import keys_of
from stapes.server.db.blocks.packing import unpack
from stapes.server.db.clip_filter import ClipFilter
from stapes.server.db.clip_rows import SELECTION, one_batch
from stapes.server.db.clip_search import Order, find_clips
from stapes.server.db.database import Database, upsert
from stapes.server.db.rollups import roll_up
from stapes.server.db.schema import (
    AnyRow,
    clip_blocks,
    clips,
    frame_counts,
    models,
    sensors,
    set_aside,
    signed,
    unsigned,
)
from stapes.server.db.verdicts import ClipVerdict
from stapes.server.fleet.sensor import Sensor, get_sensor, save
from stapes.server.ingest.set_aside import MOST_ROWS
from stapes.server.ingest.store import store_late
from stapes.server.ingest.validation import Admitted, Refused, described
from stapes.server.lorawan.frame_counts import lock_devices
from stapes.server.lorawan.lookalikes import (
    RUN,
    SHORT_BYTES,
    STEADY_RUN,
    goes_with,
    has_varied_run,
    is_convincing,
    why_each_foreign,
    why_foreign,
)
from stapes.server.scoring import alarms
from stapes.server.scoring.monitors import drop_monitor
from stapes.server.survey import summing
from stapes.server.text import printable

_SAMPLE = 20
_HEARD = ClipFilter(verdicts={None, *ClipVerdict} - {ClipVerdict.SILENT})
_ENDS: tuple[Order, ...] = "oldest", "newest"
_FIRST_BYTE = func.substr(set_aside.c.data, 1, 1, type_=LargeBinary)
_IN_TIME = func.coalesce(set_aside.c.frame_time, set_aside.c.received_at), set_aside.c.id


class Frame(NamedTuple):
    device: str
    fport: int | None
    """None if schema 0001 set it aside for want of a sensor."""
    stream: int
    sequence: int
    time: float | None
    """When the network received it."""
    packet: bytes

    def clip(self) -> Admitted | Refused:
        return clips_of([self])[0]


def clips_of(frames: Sequence[Frame]) -> list[Admitted | Refused]:
    """It is far quicker for many frames at once."""
    parsed = [_parsed(frame) for frame in frames]
    causes = why_each_foreign([clip.record.packet for clip in parsed if isinstance(clip, Admitted)])
    return [
        Refused(cause, frame.packet) if (cause := causes.get(frame.packet)) else clip
        for frame, clip in zip(frames, parsed, strict=True)
    ]


def _parsed(frame: Frame) -> Admitted | Refused:
    try:
        codec, seconds = described(frame.packet)
    except StapesError as error:
        return Refused(str(error), frame.packet)
    began = frame.time and frame.time - seconds
    return Admitted(Record(frame.packet, frame.stream, frame.sequence, began, 0, seconds), codec, seconds)


def hold(
    connection: Connection, sensor_id: int | None, frame: Frame, reason: str, received_at: float | None = None
) -> None:
    named = f"{frame.device} {frame.fport} {frame.stream} {frame.sequence}"
    row = {
        "sensor_id": sensor_id,
        "dev_eui": None if sensor_id else frame.device,
        "received_at": received_at or time.time(),
        "reason": printable(reason),
        "fingerprint": hashlib.sha256(named.encode()).hexdigest(),
        "data": frame.packet,
        "device": frame.device,
        "fport": frame.fport,
        "stream": signed(frame.stream),
        "sequence": frame.sequence,
        "frame_time": frame.time,
    }
    connection.execute(upsert(connection, set_aside).on_conflict_do_nothing(), row)


def why_held(fport: int | None, own: int | None) -> str:
    if fport is None or own is None:
        return (
            "it may be a status message, so it waits until its FPort proves itself, or is given with --fport"
        )
    if fport == own:
        return "it is unlike the sensor's clips, so it waits for more like it"
    return f"it came on FPort {fport}, and the sensor's is {own}"


def is_usual(connection: Connection, sensor_id: int, packet: bytes) -> bool:
    """Whether it goes with the sensor's latest clip of that codec or else of any, or is the first."""
    # A mel sensor sends speech as tags.
    recent = [clip.packet for clip in find_clips(connection, sensor_id, _SAMPLE, whole=True)]
    latest = next((each for each in recent if each[:1] == packet[:1]), recent[0] if recent else None)
    return not latest or goes_with(packet, latest)


def review(connection: Connection, sensor_id: int, device: str, fport: int | None, first_byte: bytes) -> bool:
    """Make clips of the frames of this port and codec if they have proven to be the sensor's packets."""
    alike = _alike(device, fport, first_byte)
    latest = _latest(connection, alike)
    if not latest or not _is_proven(connection, get_sensor(connection, sensor_id), fport, latest):
        return False
    sensor = get_sensor(connection, sensor_id, lock=True)
    if fport not in (None, sensor.fport):
        if sensor.fport_given or sensor.dev_eui != device:  # Someone has just changed it.
            return False
        leave_port(connection, sensor)
        sensor.fport = fport
        save(connection, sensor)
    known = next((row.data for row in latest if len(row.data) >= SHORT_BYTES), latest[0].data)
    for row in connection.execute(select(set_aside).where(alike).order_by(*_IN_TIME)).all():
        its = set_aside.c.id == row.id
        if isinstance(clip := _frame(row).clip(), Refused):
            connection.execute(
                update(set_aside).where(its).values(device=None, reason=printable(clip.reason))
            )
        elif goes_with(row.data, known):
            store_late(connection, sensor_id, clip, row.received_at)
            connection.execute(delete(set_aside).where(its))
        else:
            connection.execute(update(set_aside).where(its).values(reason=why_held(fport, sensor.fport)))
    return True


def adopt(connection: Connection, sensor_id: int) -> None:
    """Give a sensor the frames that its device has sent, as far as its settings now allow."""
    device = connection.scalar(select(sensors.c.dev_eui).where(sensors.c.id == sensor_id))
    held = set_aside.c.device == (device or "")
    kinds = connection.execute(select(set_aside.c.fport, _FIRST_BYTE).where(held).distinct()).all()
    if not device or not kinds:
        return
    lock_devices(connection, [sensor_id])

    def promise(kind: AnyRow) -> tuple[bool, int]:
        packets = [row.data for row in _latest(connection, _alike(device, *kind))]
        return has_varied_run(packets), sum(map(len, packets))

    for fport, first_byte in sorted(kinds, key=promise, reverse=True):
        review(connection, sensor_id, device, fport, first_byte)
    own = get_sensor(connection, sensor_id).fport
    for fport in {fport for fport, _ in kinds}:
        rest = update(set_aside).where(held, set_aside.c.fport == fport)
        connection.execute(rest.values(sensor_id=sensor_id, dev_eui=None, reason=why_held(fport, own)))
    unheld = update(set_aside).where(set_aside.c.dev_eui == device)
    connection.execute(unheld.values(sensor_id=sensor_id, dev_eui=None))


def adopt_overlooked(database: Database) -> None:
    """Frames that an earlier release set aside, or that arrived just as their sensor was being added."""
    waiting = select(set_aside.c.id).where(set_aside.c.device == sensors.c.dev_eui)
    unseen = ~select(frame_counts.c.sensor_id).where(frame_counts.c.sensor_id == sensors.c.id).exists()
    strays = waiting.where(set_aside.c.sensor_id.is_(None)).exists()
    with database.read() as connection:
        concerned = select(sensors.c.id).where(strays | (unseen & waiting.exists()))
        sensor_ids = connection.scalars(concerned).all()
    for sensor_id in sensor_ids:
        with database.write() as connection:
            adopt(connection, sensor_id)


def leave_port(connection: Connection, sensor: Sensor) -> None:
    """If the port that the server chose brought only look-alikes, take back all that came of them."""
    if sensor.fport is None or sensor.fport_given or not sensor.dev_eui:
        return
    its = clips.c.sensor_id == sensor.id
    heard = (find_clips(connection, sensor.id, _SAMPLE, _HEARD, order, whole=True) for order in _ENDS)
    ends = [[clip.packet for clip in some] for some in heard]
    if not ends[0] or any(map(has_varied_run, ends)):
        return
    if len(ends[0]) < RUN and all(len(packet) >= SHORT_BYTES and is_convincing(packet) for packet in ends[0]):
        return
    if len(find_clips(connection, sensor.id, MOST_ROWS // 2 + 1)) > MOST_ROWS // 2:
        return  # They would crowd each other out of `set_aside`.
    for key in keys_of(connection, clip_blocks.c.sensor_id == sensor.id):
        unpack(connection, key)
    reason = f"it came on FPort {sensor.fport}, which turned out to carry other messages than packets"
    for row in connection.execute(select(clips).where(its)).all():
        ended = row.time + row.seconds
        frame = Frame(sensor.dev_eui, sensor.fport, unsigned(row.stream), row.sequence, ended, row.packet)
        hold(connection, sensor.id, frame, reason, row.received_at)
    while taken := one_batch(connection, connection.execute(SELECTION.where(its)).all()):
        roll_up(connection, {sensor.id: taken}, deleted=True)
        connection.execute(delete(clips).where(clips.c.id.in_([clip.id for clip in taken])))
    summing.forget(connection, sensor.id)
    if sensor.alarm_id is not None:
        alarms.end(connection, sensor, "relearned", "the server")
    learned = select(models.c.name.startswith("baseline")).where(models.c.id == sensor.model_id)
    drop_monitor(connection, sensor)
    sensor.forget_clips(keep_model=not connection.scalar(learned))


def _is_proven(connection: Connection, sensor: Sensor, fport: int | None, latest: Sequence[AnyRow]) -> bool:
    """`latest` are the newest frames of one port and codec, newest first."""
    packets = [row.data for row in latest]
    own = find_clips(connection, sensor.id, _SAMPLE, whole=True)
    since_last_clip = [row for row in latest if not own or row.received_at > own[0].received_at]
    if fport is not None and fport == sensor.fport:
        is_steady = len(since_last_clip) >= STEADY_RUN
        return is_steady or has_varied_run(packets[:RUN]) or is_usual(connection, sensor.id, packets[0])
    if fport is not None and sensor.fport is not None:
        if sensor.fport_given:
            return False
        # 0.1.0 could take a port on messages that are now refused. Such a port counts as none.
        if not own or not all(clip.packet and why_foreign(clip.packet) for clip in own):
            is_in_use = len(since_last_clip) < RUN and has_varied_run([clip.packet for clip in own])
            return has_varied_run(packets[:RUN]) and not is_in_use
    # Only a model could raise an alarm, and only short frames are often mistaken.
    safe = [packet for packet in packets if sensor.model_id is None or len(packet) >= SHORT_BYTES]
    return has_varied_run(packets) or len(safe) >= STEADY_RUN or any(map(is_convincing, safe))


def _alike(device: str, fport: int | None, first_byte: bytes) -> ColumnElement[bool]:
    return (set_aside.c.device == device) & (set_aside.c.fport == fport) & (first_byte == _FIRST_BYTE)


def _latest(connection: Connection, alike: ColumnElement[bool]) -> list[AnyRow]:
    """Those among the newest that may be packets."""
    newest = select(set_aside).where(alike).order_by(set_aside.c.id.desc()).limit(_SAMPLE)
    return [row for row in connection.execute(newest) if isinstance(_frame(row).clip(), Admitted)]


def _frame(row: AnyRow) -> Frame:
    return Frame(row.device, row.fport, unsigned(row.stream), row.sequence, row.frame_time, row.data)
