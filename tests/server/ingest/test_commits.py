"""Messages that share a commit."""

import gc
import queue
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from types import SimpleNamespace

import pytest
from fastapi.testclient import TestClient
from sqlalchemy import event, text
from sqlalchemy.exc import DBAPIError, OperationalError
from support.brokers import wait_until
from support.serving import DEV_EUI, LAST_YEAR, Machine, batch, chirpstack, healthy, rows

from stapes.protocol import ProtocolError, Token
from stapes.server.access.tokens import revoke_token
from stapes.server.db import prepared, schema, sets
from stapes.server.db.database import Database
from stapes.server.ingest import store
from stapes.server.ingest.commits import commit_together
from stapes.server.ingest.contacts import lock_existing
from stapes.server.links import batching
from stapes.server.links.lorawan import checked_uplink
from stapes.server.web.api import ingest_routes
from stapes.server.web.app import create_app


def message(check):
    return SimpleNamespace(token_id=None, check=lambda _: check())


def packets(machine, sequence, packet=0, began=None):
    body = batch(healthy(packet, packet + 1), sequence, began=began)
    return message(lambda: store.checked(machine.id, "packets", body))


def counts(outcomes):
    return [(reply.stored, reply.duplicates, reply.rejected) for reply in outcomes]


def test_a_message_that_fails_halfway_leaves_nothing_and_harms_no_other(each_database, monkeypatch):
    machine, whole = Machine(each_database), store.store_turn

    def failing(connection, arrivals):
        replies = whole(connection, arrivals)
        if any(each.admitted[0].record.sequence == 4 for each in arrivals):
            connection.execute(text("UPDATE clips SET time = NULL"))
        return replies

    monkeypatch.setattr(store, "store_turn", failing)
    messages = [packets(machine, sequence) for sequence in (0, 1, 2, 3, 4, 5, 0)]
    messages[1] = message(lambda: store.checked(machine.id, "packets", b"text"))
    messages[2] = packets(SimpleNamespace(id=machine.id + 1), 2)  # As if it had been deleted meanwhile.
    outcomes = commit_together(each_database, messages)
    assert isinstance(outcomes[1], ProtocolError)
    assert isinstance(outcomes[2], DBAPIError) and isinstance(outcomes[4], DBAPIError)
    assert [outcomes[at].stored for at in (0, 3, 5, 6)] == [1, 1, 1, 0] and outcomes[6].duplicates == 1
    assert [clip.sequence for clip in machine.clips] == [0, 3, 5]


def test_each_message_of_a_commit_gets_its_own_counts(each_database):
    a, b, c = (Machine(each_database, name) for name in "abc")
    commit_together(each_database, [packets(b, 0), packets(c, 0)])
    beat = message(lambda: store.checked(b.id, "heartbeat", b'{"interval": 60}'))
    messages = [packets(c, 0, 1), packets(a, 0), packets(a, 0), beat, packets(b, 0), packets(a, 0, 1)]
    outcomes = commit_together(each_database, [*messages, packets(b, 1)])
    assert counts(outcomes) == [(0, 0, 1), (1, 0, 0), (0, 1, 0), (0, 0, 0), (0, 1, 0), (0, 0, 1), (1, 0, 0)]
    assert [reply.sensor for reply in outcomes] == ["", "", "", "b", "", "", ""]
    contacts = rows(each_database, schema.contacts)
    assert [(row.refused, bool(row.heartbeat)) for row in contacts] == [(1, False), (0, True), (1, False)]


@pytest.mark.parametrize("seed", range(3))
def test_uplinks_in_one_commit_end_as_they_would_one_by_one(each_database, seed):
    """Of known devices, one whose port is unknown, one that enrols and a stranger."""
    choice = random.Random(seed)
    payloads = [*healthy(0, 6), *(packet[:11] for packet in healthy(6, 9)), b"", b"\x63\x10"]
    frames = [
        (choice.randrange(5), choice.choice(payloads), choice.randrange(20), choice.choice([2, 2, 2, 3]))
        for _ in range(50)
    ]
    frames += choice.sample(frames, 10)

    def result(prefix, commit):
        euis = [f"{prefix}{number:015x}" for number in range(5)]
        for eui, fport in zip(euis, (2, 3, None), strict=False):
            Machine(each_database, eui, dev_eui=eui, **{"fport": fport} if fport else {})
        events = [
            (chirpstack(*frame).replace(DEV_EUI.lower().encode(), euis[at].encode()), 2 if at == 3 else None)
            for at, *frame in frames
        ]
        replies = commit([message(partial(checked_uplink, *event)) for event in events])
        stored = []
        for sensor in rows(each_database, schema.sensors, schema.sensors.c.dev_eui.in_(euis)):
            clips, (count,), (contact,) = (
                rows(each_database, table, table.c.sensor_id == sensor.id)
                for table in (schema.clips, schema.frame_counts, schema.contacts)
            )
            sums = count.received_frames, count.lost_frames, contact.refused
            stored.append((sensor.fport, sums, [(clip.sequence, clip.packet) for clip in clips]))
        return counts(replies), stored

    together = result("a", lambda messages: commit_together(each_database, messages))
    alone = result("b", lambda messages: [commit_together(each_database, [each])[0] for each in messages])
    assert together == alone and len(together[1]) == 4


def test_a_commit_of_many_sensors_takes_no_more_statements_than_one_of_two(each_database, monkeypatch):
    euis = [f"{number:016x}" for number in range(12)]
    machines = [Machine(each_database, eui, dev_eui=eui, fport=2) for eui in euis]
    statements = []
    event.listen(each_database.engine, "before_cursor_execute", lambda *call: statements.append(call[2]))
    for module in (prepared, sets):
        monkeypatch.setattr(module, "executed", partial(noted, statements, module.executed))

    def taken(count, sequence):
        body = chirpstack(healthy(0, 1)[0], sequence)
        bodies = [body.replace(DEV_EUI.lower().encode(), eui.encode()) for eui in euis[:count]]
        messages = [message(partial(checked_uplink, body, None)) for body in bodies]
        messages += [packets(machine, sequence, began=LAST_YEAR) for machine in machines[:count]]
        statements.clear()
        assert counts(commit_together(each_database, messages)) == [(1, 0, 0)] * 2 * count
        return [sql for sql in statements if not (each_database.is_sqlite and "INTO clips" in sql)]

    taken(12, 0)
    assert len(taken(12, 1)) == len(taken(2, 2)) > 5


def noted(statements, executed, connection, sql, rows):
    statements.append(sql)
    return executed(connection, sql, rows)


def test_a_commit_that_postgresql_ends_for_a_deadlock_is_tried_again(postgres, tmp_path):
    with Database.open(tmp_path, postgres.new_database()) as database, ThreadPoolExecutor(1) as server:
        a, b = (Machine(database, name) for name in "ab")
        commit_together(database, [packets(a, 0), packets(b, 0)])
        with database.write() as rival:
            lock_existing(rival, [b.id])
            outcomes = server.submit(commit_together, database, [packets(a, 1), packets(b, 1)])
            wait_until(
                lambda: rival.scalar(text("SELECT count(*) FROM pg_locks WHERE NOT granted")), "the wait"
            )
            with suppress(OperationalError):  # If the machine stalls for a second, this one is ended instead.
                lock_existing(rival, [a.id])
        assert counts(outcomes.result()) == [(1, 0, 0)] * 2


def test_a_large_body_that_is_refused_is_freed_without_the_garbage_collector(database):
    headers = {"Authorization": f"Bearer {Machine(database).token}"}
    with TestClient(create_app(database)) as client:
        gc.collect()
        gc.disable()
        try:
            for _ in range(10):
                assert client.post("/v1/packets", content=bytes(20_000), headers=headers).status_code == 400
            held = sum(type(each) is ingest_routes._Message for each in gc.get_objects())
        finally:
            gc.enable()
    assert held < 5  # A thread may still hold its last one.


def test_a_lone_sender_never_waits_for_others(database, monkeypatch):
    monkeypatch.setattr(batching, "GATHER_SECONDS", 3_600)
    machine, replies = Machine(database), queue.SimpleQueue()
    committer = batching.Committer(database, replies.put)
    for sequence in range(5):
        committer.put(packets(machine, sequence))
        assert replies.get(timeout=60)[0][1].stored == 1


def test_no_message_is_acknowledged_if_the_commit_fails(each_database):
    machine = Machine(each_database)

    def fail(_):
        raise OperationalError("COMMIT", None, OSError("the disk is full"))

    event.listen(each_database.engine, "commit", fail)
    outcomes = commit_together(each_database, [packets(machine, sequence) for sequence in range(3)])
    event.remove(each_database.engine, "commit", fail)
    assert [type(outcome) for outcome in outcomes] == [OperationalError] * 3
    assert machine.clips == []


def test_requests_that_wait_share_a_commit_and_a_token_revoked_meanwhile_is_refused(database, monkeypatch):
    machines, app = [Machine(database, name) for name in "abcd"], create_app(database)
    commits, is_busy, may_go = [], threading.Event(), threading.Event()
    whole = batching.commit_together
    monkeypatch.setattr(
        batching, "commit_together", lambda *a: (is_busy.set(), may_go.wait(60), whole(*a))[2]
    )

    def post(machine):
        headers = {"Authorization": f"Bearer {machine.token}"}
        return TestClient(app).post("/v1/packets", content=batch(healthy(0, 1)), headers=headers).status_code

    with ThreadPoolExecutor(5) as senders:
        senders.submit(post, SimpleNamespace(token=Token.new().text))
        assert is_busy.wait(60)
        statuses = senders.map(post, machines)
        wait_until(lambda: len(app.state.committer) == 4, "the requests")
        with database.write() as connection:
            revoke_token(connection, machines[1].token)
        event.listen(database.engine, "commit", commits.append)
        may_go.set()
        assert list(statuses) == [200, 401, 200, 200]
    assert len(commits) == 1
    assert [len(machine.clips) for machine in machines] == [1, 0, 1, 1]
