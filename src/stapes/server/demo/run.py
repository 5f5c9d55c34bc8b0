"""A server with a simulated fleet: three days of history, and new clips for as long as it runs.

Their packets take the real path through ingest and scoring.
"""

import logging
import shutil
import threading
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from sqlalchemy import case, func, select, update
from sqlalchemy.exc import DBAPIError

from stapes.codecs.container import Record, to_bytes
from stapes.errors import SettingError, StapesError
from stapes.protocol import Heartbeat
from stapes.server import run
from stapes.server.access import users
from stapes.server.admin import actions, manage
from stapes.server.assets import notes
from stapes.server.db.database import SQLITE_FILE, Database
from stapes.server.db.schema import alarms, clips, contacts, log_entries, sensors
from stapes.server.demo.fleet import (
    CLIP_SECONDS,
    GEOMETRY,
    HISTORY_HOURS,
    MACHINES,
    PAST_EVERY,
    DemoMachine,
)
from stapes.server.demo.streets import STREET_SECONDS, STREETS, Street
from stapes.server.demo.town import send_air, send_walks
from stapes.server.ingest import store
from stapes.server.scoring.scheduler import Scorer
from stapes.server.settings import Settings
from stapes.server.web.dashboard.rendering import SIMULATED_FILE
from stapes.util.units import HOUR

log = logging.getLogger(__name__)

USER = "demo"
_UNFINISHED = "unfinished-demo"
_LIVE_EVERY = 30
_STREAM = 1


def serve_demo(data: Path | None, port: int) -> None:
    """Without `data`, in a folder that goes when the server stops. An earlier demo's folder goes on."""
    with ExitStack() as stack:
        listener = stack.enter_context(run.listening(Settings(port=port)))
        folder = data or Path(stack.enter_context(TemporaryDirectory(prefix="stapes-demo-")))
        if not ((folder / SIMULATED_FILE).exists() and (folder / SQLITE_FILE).exists()):
            _simulate(folder)
        database = stack.enter_context(Database.open(folder, durable=False))
        password = users.new_password()
        users.set_password(database, USER, password)
        print(f"Log in as {USER} with the password {password}. Ctrl-C stops the demo.", flush=True)

        stopping = threading.Event()
        feeder = threading.Thread(target=_keep_live, args=[database, stopping], daemon=True)
        feeder.start()
        stack.callback(feeder.join)
        stack.callback(stopping.set)
        run.serve(Settings(data=folder, port=port), listener=listener)


def _simulate(folder: Path) -> None:
    """In a folder within, so that an interrupted run leaves nothing that could be a real server's."""
    unfinished, own = folder / _UNFINISHED, {_UNFINISHED, SIMULATED_FILE}
    if folder.exists() and (not folder.is_dir() or {each.name for each in folder.iterdir()} - own):
        raise SettingError(f"{folder} is in use, and not by the demo: give --data a new or empty folder")
    shutil.rmtree(unfinished, ignore_errors=True)
    print("Simulating three days of a small fleet...", flush=True)
    with Database.open(unfinished, durable=False) as database:
        folder.chmod(0o700)
        fill(database, time.time())
    for name in (SIMULATED_FILE, SQLITE_FILE):
        (unfinished / name).replace(folder / name)
    unfinished.rmdir()


def fill(database: Database, now: float) -> None:
    """Give an empty server the fleet and its history."""
    born, length = int(now) - HISTORY_HOURS * HOUR, HISTORY_HOURS * HOUR
    scorer = Scorer(database)
    scorer.listening_since = born
    for machine in MACHINES:
        sensor_id, _ = manage.add_sensor(
            database,
            machine.name,
            group_name=machine.group,
            baseline_clips=machine.baseline_clips,
            **GEOMETRY,
        )
        ages = range(int(machine.first_hour * HOUR), int(min(length, machine.last_hour * HOUR)), PAST_EVERY)
        _send_pump(database, sensor_id, machine, born, ages)
        scorer.drain()
        if machine.last_hour < HISTORY_HOURS:
            with database.write() as connection:
                last_heard = update(contacts).values(seen_at=born + ages[-1], clip_at=born + ages[-1])
                connection.execute(last_heard.where(contacts.c.sensor_id == sensor_id))
    for street in STREETS:
        sensor_id, _ = manage.add_sensor(
            database,
            street.name,
            task="classify",
            latitude=street.position[0],
            longitude=street.position[1],
            **{name: getattr(street, name) for name in ("calibration", "day_limit", "night_limit")},
        )
        _send_street(database, sensor_id, street, born, range(0, length, PAST_EVERY // 3))
        scorer.drain()
    send_walks(database, now)
    send_air(database, born, now)
    scorer.drain()
    scorer.sweep(now)
    _backdate(database, born)
    (database.folder / SIMULATED_FILE).write_text(
        "The sensors in this folder are simulated.\n", encoding="utf-8"
    )


def send_live(database: Database, now: float) -> None:
    """One clip from each simulated sensor that is still there and has not died."""
    with database.read() as connection:
        rows = connection.execute(select(*sensors.c["id", "created_at"])).all()
    # Ids were given in this order, and are never used twice.
    cast: dict[int, DemoMachine | Street] = dict(enumerate([*MACHINES, *STREETS], 1))
    for sensor_id, created_at in rows:
        member, born = cast.get(sensor_id), int(created_at)
        age = int(now) - born
        if isinstance(member, Street):
            _send_street(database, sensor_id, member, born, [age])
        elif member and age < member.last_hour * HOUR:
            _send_pump(database, sensor_id, member, born, [age])


def _keep_live(database: Database, stopping: threading.Event) -> None:
    due = 0.0
    while not stopping.wait(1):
        if time.monotonic() > due:
            due = time.monotonic() + _LIVE_EVERY
            try:
                send_live(database, time.time())
            except (StapesError, DBAPIError) as error:  # Someone may just have removed a sensor.
                log.warning("a simulated sensor could not send: %s", error)


def _record(packet: bytes, born: int, age: int, seconds: int = CLIP_SECONDS) -> Record:
    return Record(packet, _STREAM, age, born + age, age, seconds)


def _send_pump(
    database: Database, sensor_id: int, machine: DemoMachine, born: int, ages: Sequence[int]
) -> None:
    store.take(database, sensor_id, "heartbeat", Heartbeat(PAST_EVERY, replay=("opus",)).to_bytes())
    records = [_record(machine.packet(age), born, age) for age in ages]
    for clip in store.take_packets(database, sensor_id, to_bytes(records)).wanted:
        replay = _record(machine.packet(clip.sequence, "opus:32000"), born, clip.sequence)
        store.take(database, sensor_id, "replay", to_bytes([replay]))


def _send_street(database: Database, sensor_id: int, street: Street, born: int, ages: Sequence[int]) -> None:
    packets = {age: street.packet(age, time.localtime(born + age).tm_hour) for age in ages}
    records = (_record(packet, born, age, STREET_SECONDS) for age, packet in packets.items())
    store.take_packets(database, sensor_id, to_bytes(records))


def _backdate(database: Database, born: int) -> None:
    """History arrived all at once. Make it look as if it had come clip by clip."""
    with database.read() as connection:
        oldest = connection.scalar(select(func.min(alarms.c.id)).where(alarms.c.ended_at.is_(None)))
    if oldest is not None:
        actions.acknowledge(database, oldest, USER)
        notes.assess(database, oldest, "confirmed", "Rough on the drive end. A bearing is on order.")
    notes.assess(database, notes.alarm_of(database, 1, None), "repaired", "It had run dry. Greased.")
    own = clips.c.sensor_id == sensors.c.id
    changed = select(func.max(clips.c.time)).where(own, clips.c.verdict != sensors.c.state).scalar_subquery()
    first = select(func.min(clips.c.time)).where(own).scalar_subquery()
    since = case((sensors.c.label.is_(None), func.coalesce(changed, first)), else_=first)
    with database.write() as connection:
        connection.execute(update(clips).values(received_at=clips.c.time + clips.c.seconds))
        connection.execute(update(sensors).values(created_at=born, state_since=since))
        connection.execute(update(alarms).values(raised_at=alarms.c.started_at + HOUR))
        connection.execute(
            update(alarms).where(alarms.c.ended_at > 0).values(ended_at=alarms.c.last_at + 5 * HOUR)
        )
        connection.execute(update(alarms).where(alarms.c.ended_at > 0).values(assessed_at=alarms.c.last_at))
        of_alarm = alarms.c.id == log_entries.c.alarm_id
        for action, moment in (("alarm", alarms.c.raised_at), ("alarm_ended", alarms.c.ended_at)):
            dated = update(log_entries).values(time=select(moment).where(of_alarm).scalar_subquery())
            connection.execute(dated.where(log_entries.c.action == action))
        connection.execute(update(log_entries).where(log_entries.c.action == "added").values(time=born))
        connection.execute(update(log_entries).where(log_entries.c.author.is_not(None)).values(author=USER))
