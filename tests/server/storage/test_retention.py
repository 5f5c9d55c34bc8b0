import json
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from sqlalchemy import insert, text, update
from support.brokers import wait_until
from support.serving import LAST_YEAR, Machine, Server, batch, faulty, healthy, minutely, rows, sounds
from support.streets import Street, at
from support.viewing import client_of, logged_in, problem, submit, words

from stapes.cli.main import run
from stapes.codecs.container import Record, to_bytes
from stapes.server.admin import actions
from stapes.server.db import schema
from stapes.server.db.database import Database
from stapes.server.fleet.sensor import changing
from stapes.server.ingest import store
from stapes.server.ingest.contacts import lock_existing
from stapes.server.labels import corrections
from stapes.server.places.cells import gather
from stapes.server.scoring.model_store import ModelCache
from stapes.server.storage import pruning
from stapes.server.storage import retention as retention_module
from stapes.server.storage.growth import growth_of, note_size
from stapes.server.storage.pruning import Pruner
from stapes.server.storage.retention import Loss, Retention, loss_from, retention_of, set_retention
from stapes.util.units import DAY

KEPT = "hours", "hour_labels", "quarters", "quarter_sounds", "span_sums"
KEPT += "models", "monitors", "alarms", "corrections"


def age(database, days=40):
    with database.write() as connection:
        for table in (schema.clips, schema.replays, schema.set_aside):
            connection.execute(update(table).values(received_at=table.c.received_at - days * DAY))


def prune(database, **days):
    """Gives what it had said would go."""
    with database.read() as connection:
        loss = loss_from(connection, Retention(**days), time.time())
    set_retention(database, Retention(**days))
    pruner = Pruner(database)
    while pruner.step(time.time()):
        pass
    return loss


def kept(database):
    return {name: rows(database, schema.metadata.tables[name]) for name in KEPT}


def files(database):
    return b"".join(path.read_bytes() for path in database.folder.glob("stapes.db*"))


def alarmed(database):
    pump = Machine(database)
    pump.play(healthy(0, 70))
    pump.play(faulty(12))
    assert pump.alarms
    return pump


def test_nothing_goes_by_default_nor_before_its_time(database):
    pump = alarmed(database)  # Its clips were recorded a year ago, and have only just arrived.
    assert prune(database, clips_days=1) == Loss(0, 0, False)
    age(database, 4_000)
    assert prune(database) == Loss(0, 0, False) and len(pump.clips) == 82


def test_old_clips_go_in_steps_and_sums_baselines_evidence_and_corrections_stay(each_database, monkeypatch):
    monkeypatch.setattr(pruning, "STEP_ROWS", 7)
    pump = alarmed(each_database)
    street = Street(each_database).hear([(at("2026-03-01T10:00") + 60 * n, 60 + n) for n in range(20)])
    corrected = street.clips[3].id
    with each_database.write() as connection:
        names = dict.fromkeys(["label", "source", "pollution", "author"], "x")
        connection.execute(
            insert(schema.corrections).values(clip_id=corrected, sensor_id=street.id, time=0, **names)
        )
    evidence = [clip.id for clip in pump.clips if clip.alarm_id]
    age(each_database)
    street.hear([(at("2026-03-02T10:00"), 50)])
    before, young = kept(each_database), street.clips[-1].id

    loss = prune(each_database, clips_days=30)
    assert [clip.id for clip in rows(each_database, schema.clips)] == [*evidence, corrected, young]
    assert len(evidence) >= 8 and loss == Loss(102 - len(evidence) - 1, 0, False)
    assert kept(each_database) == before


def test_an_old_clip_goes_once_its_correction_is_taken_back(database):
    street = Street(database).hear([(at("2026-03-01T10:00") + 60 * n, 60) for n in range(3)])
    corrections.correct(database, clip := street.clips[1].id, "ada", "Bus")
    age(database)
    prune(database, clips_days=30)
    assert [each.id for each in street.clips] == [clip]
    corrections.take_back(ModelCache(database), clip)
    Pruner(database).step(time.time())
    assert not street.clips


def test_a_deleted_clip_that_comes_again_is_a_duplicate_and_a_late_one_is_new(each_database):
    pump, last = Machine(each_database), 2**32 - 1
    dated = [
        Record(packet, 2**64 - 1, n, LAST_YEAR + 60 * n, 0, 2) for n, packet in enumerate(healthy(0, 70))
    ]
    undated = [replace(record, stream=2, sequence=last - record.sequence, time=None) for record in dated]
    store.take_packets(each_database, pump.id, to_bytes(dated[:62] + dated[63:] + undated))
    pump.scorer.drain()
    age(each_database)
    prune(each_database, clips_days=30)
    assert not pump.clips

    reply = store.take_packets(each_database, pump.id, to_bytes(dated + undated))
    pump.scorer.drain()
    assert (reply.stored, reply.duplicates, reply.rejected) == (1, 139, 0)
    assert sum(hour.clips for hour in rows(each_database, schema.hours)) == 140


def test_a_phones_places_stay_on_the_map(database):
    phone, noon = Street(database, kind="phone"), at("2026-03-01T12:00")
    phone.hear([(noon + 60 * n, 60 + n) for n in range(5)], place=(48.85, 2.35))

    def mapped():
        with database.read() as connection:
            return [
                (cell.seconds, round(cell.laeq, 6))
                for cell in gather(connection, noon, noon + DAY, 50)[1].values()
            ]

    before = mapped()
    age(database)
    prune(database, clips_days=1)
    assert before and mapped() == before and not phone.clips


def test_clips_that_are_not_yet_scored_wait_and_hold_up_no_others(each_database):
    pump, fan = Machine(each_database), Machine(each_database, "fan")
    pump.send(healthy(0, 5))
    fan.send(healthy(0, 5))
    with each_database.write() as connection:
        its = update(schema.clips).where(schema.clips.c.sensor_id == pump.id)
        connection.execute(its.values(pending=True))
    age(each_database)
    prune(each_database, clips_days=1)
    assert len(pump.clips) == 5 and not fan.clips

    def hours_later(hours):
        while Pruner(each_database).step(time.time() + 3_600 * hours):
            pass
        return len(pump.clips)

    assert hours_later(1) == 5
    pump.scorer.drain()
    assert hours_later(2) == 0


def test_retention_does_not_deadlock_with_whoever_has_a_sensor_and_its_contact(postgres, tmp_path):
    """As scoring again has, when it unpacks a block and then writes its findings."""
    with Database.open(tmp_path, postgres.new_database()) as database, ThreadPoolExecutor(1) as thread:
        pump = Machine(database)
        pump.send(healthy(0, 5))
        age(database)
        with changing(database, pump.id) as (connection, _):
            lock_existing(connection, [pump.id])
            pruning_step = thread.submit(prune, database, clips_days=1)
            blocked = text("SELECT count(*) FROM pg_locks WHERE NOT granted")
            wait_until(lambda: connection.scalar(blocked), "retention's wait for a lock")
            connection.execute(update(schema.clips).values(score=1))
        pruning_step.result()
        assert not pump.clips


def test_sound_leaves_the_files_and_its_clips_stay(database):
    packets = sounds(None, 2, codec="raw") + sounds(None, 1, codec="opus")
    street, pump = Machine(database, "street", task="classify"), Machine(database)
    street.send(packets[:2], began=LAST_YEAR)
    pump.beat(interval=60, replay=("opus",))
    pump.send(healthy(0, 1))
    actions.request_replay(database, pump.clips[0].id)
    assert store.take(database, pump.id, "replay", batch(packets[2:])).stored == 1
    levels, traces = [clip.laeq for clip in street.clips], [packet[-300:-268] for packet in packets]
    age(database)
    assert all(trace in files(database) for trace in traces)

    assert prune(database, sound_days=7) == Loss(0, 3, False)
    assert store.take_packets(database, street.id, batch(packets[:2], began=LAST_YEAR)).duplicates == 2
    assert not any(trace in files(database) for trace in traces)
    assert [clip.laeq for clip in street.clips] == levels and pump.clips[0].packet == healthy(0, 1)[0]
    client, clip_id = client_of(database), street.clips[0].id
    assert "has been deleted" in words(client.get(f"/clips/{clip_id}"))
    assert client.get(f"/sensors/{street.id}").status_code == 200
    for address in (f"/clips/{clip_id}/sound.wav", f"/api/v1/clips/{clip_id}/packet"):
        assert client.get(address).status_code == 410


def test_pages_rescoring_and_learning_again_work_with_every_clip_gone(each_database):
    pump, client = Machine(each_database), client_of(each_database)
    pump.play(healthy(0, 70))
    street = Street(each_database).hear([(at("2026-03-01T10:00"), 60)])
    age(each_database)
    prune(each_database, clips_days=30)
    before = kept(each_database)
    actions.score_again(each_database, pump.id)
    pump.scorer.drain()
    assert kept(each_database) == before and any(hour.score_max for hour in before["hours"])

    page = f"/sensors/{pump.id}"
    assert "Hourly means" in words(client.get(page)) and "By hour" in words(client.get(f"{page}?span=week"))
    for address in (
        "/",
        f"{page}?span=latest",
        f"{page}/clips",
        f"/sensors/{street.id}",
        f"/api/v1{page}/clips",
    ):
        assert client.get(address).status_code == 200
    assert "retention" in client.get("/clips/1").text
    actions.learn_again(each_database, pump.id, "ada")
    pump.play(healthy(60, 120))
    assert pump.row.model_id and pump.state == "healthy"


def test_the_file_stops_growing(database):
    pump, sizes = Machine(database, task="classify"), []
    for day in range(6):
        store.take_packets(database, pump.id, minutely(healthy(0, 100) * 10, 1_000 * day))
        with database.write() as connection:
            connection.execute(update(schema.clips).values(pending=False))
        age(database, 1)
        prune(database, clips_days=2)
        sizes.append(len(files(database)))
    assert sizes[1] - sizes[0] > 50_000 and sizes[5] - sizes[3] < 20_000


def test_a_large_loss_is_estimated(database, monkeypatch):
    monkeypatch.setattr(retention_module, "_WINDOWS", 5)
    monkeypatch.setattr(retention_module, "_WINDOW_IDS", 4)
    pump = Machine(database)
    pump.play(healthy(0, 60))
    age(database)
    pump.play(healthy(60, 90))
    assert str(prune(database, clips_days=30)) == "This deletes about 60 clips now, for good."


def test_growth_tells_when_the_disk_will_be_full(each_database):
    now = time.time()
    note_size(each_database, now - DAY / 2)
    first = growth_of(each_database, now - DAY / 2)
    Machine(each_database).send(healthy(0, 100) * 10, score=False)
    growth = growth_of(each_database, now)
    assert first.bytes_a_day is None
    assert (
        growth.bytes_a_day == pytest.approx(2 * (growth.used_bytes - first.used_bytes))
        and growth.bytes_a_day > 1e5
    )
    if each_database.is_sqlite:
        assert growth.days_left == pytest.approx(growth.free_bytes / growth.bytes_a_day, 0.01)
    metrics = client_of(each_database).get("/metrics").text
    assert "stapes_database_daily_growth_bytes" in metrics
    assert ("stapes_disk_days_left" in metrics) == each_database.is_sqlite


def chosen(database):
    with database.read() as connection:
        return retention_of(connection)


@pytest.fixture
def old(database):
    Machine(database).play(healthy(0, 5))
    age(database)
    return database


def test_a_running_server_applies_it_in_many_steps(database):
    pump = Machine(database, task="classify")
    store.take_packets(database, pump.id, minutely(healthy(0, 100) * 20))
    with database.write() as connection:
        connection.execute(update(schema.clips).values(pending=False))
    age(database)
    set_retention(database, Retention(30))
    with Server(database.folder) as server:
        server.post(pump.token, minutely(healthy(0, 3), 2_000))
        wait_until(lambda: [clip.sequence for clip in pump.clips] == [2_000, 2_001, 2_002], "the deletion")


@pytest.mark.slow
def test_the_page_first_says_what_would_go(old):
    client, asked = logged_in(old), "/storage/retention?clips=30+days&sound="
    assert "Clips and sound are kept for good" in words(client.get("/storage"))
    assert "deletes 5 clips now" in words(client.get(asked)) and chosen(old) == Retention()
    assert "Clips and sound are kept for 30 days" in words(submit(client, asked, "/storage/retention"))
    for wrong in ("0", "-1", "1.5", "a year", "9" * 5_000, "s"):
        refused = client.get(
            "/storage/retention", params={"clips": wrong}, headers={"Referer": "http://testserver/storage"}
        )
        assert refused.status_code == 400 and "days" in problem(refused)
    assert logged_in(old, "bob", "read").get("/storage").status_code == 403


def test_the_api_applies_only_what_is_confirmed(old):
    client, address, choice = (
        client_of(old),
        "/api/v1/storage/retention",
        {"clips_days": 30, "sound_days": None},
    )
    deletes = {"clips": 5, "sounds": 0, "estimated": False}
    assert client.put(address, json=choice).json() == {"applied": False, "deletes": deletes}
    assert client.put(address, json=choice | {"clips_days": True, "confirm": True}).status_code == 422
    assert client_of(old, "read").put(address, json=choice | {"confirm": True}).status_code == 403
    assert chosen(old) == Retention()
    client.put(address, json=choice | {"confirm": True})
    assert client.get("/api/v1/storage").json()["retention"] == choice


@pytest.mark.slow
def test_the_command_asks_first_and_changes_only_what_is_given(old, capsys):
    def storage(*arguments):
        return run(["storage", *arguments, "--data", str(old.folder)])

    assert storage("keep", "--clips", "30") == 2 and chosen(old) == Retention()
    assert "deletes 5 clips now" in capsys.readouterr().out
    assert storage("keep", "--clips", "30", "--yes") == storage("keep", "--sound", "7", "--yes") == 0
    assert chosen(old) == Retention(30, 7)
    assert storage("keep", "--clips", "forever") == 0
    capsys.readouterr()
    storage("show", "--json")
    assert json.loads(capsys.readouterr().out)["retention"] == {"clips_days": None, "sound_days": 7}
