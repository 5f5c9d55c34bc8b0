"""Messages that share a commit."""

import threading
from concurrent.futures import ThreadPoolExecutor

from fastapi.testclient import TestClient
from sqlalchemy import event, text
from sqlalchemy.exc import DBAPIError, OperationalError
from support.brokers import wait_until
from support.serving import Machine, batch, healthy

from stapes.protocol import ProtocolError
from stapes.server.access.tokens import revoke_token
from stapes.server.ingest import store
from stapes.server.ingest.commits import Write, commit_together
from stapes.server.web.app import create_app


def message(machine, sequence, then=lambda connection: None):
    def check(_):
        write = store.checked(machine.id, "packets", batch(healthy(0, 1), sequence))
        return Write(write.order, lambda connection: (write.run(connection), then(connection))[0])

    return check


def test_a_message_that_fails_halfway_leaves_nothing_and_harms_no_other(each_database):
    machine = Machine(each_database)
    checks = [message(machine, sequence) for sequence in range(7)]
    checks[1] = lambda _: store.checked(machine.id, "packets", b"text")
    checks[2] = lambda connection: connection.execute(text("SELECT abs(:list)"), {"list": object()})
    checks[4] = message(
        machine, 4, lambda connection: connection.execute(text("UPDATE clips SET time = NULL"))
    )
    checks[6] = message(machine, 0)
    outcomes = commit_together(each_database, checks)
    assert isinstance(outcomes[1], ProtocolError)
    assert isinstance(outcomes[2], DBAPIError) and isinstance(outcomes[4], DBAPIError)
    assert [outcomes[at].stored for at in (0, 3, 5, 6)] == [1, 1, 1, 0] and outcomes[6].duplicates == 1
    assert [clip.sequence for clip in machine.clips] == [0, 3, 5]


def test_no_message_is_acknowledged_if_the_commit_fails(each_database):
    machine = Machine(each_database)

    def fail(_):
        raise OperationalError("COMMIT", None, OSError("the disk is full"))

    event.listen(each_database.engine, "commit", fail)
    outcomes = commit_together(each_database, [message(machine, sequence) for sequence in range(3)])
    event.remove(each_database.engine, "commit", fail)
    assert [type(outcome) for outcome in outcomes] == [OperationalError] * 3
    assert machine.clips == []


def test_requests_that_wait_share_a_commit_and_a_token_revoked_meanwhile_is_refused(database):
    machines, app = [Machine(database, name) for name in "abcd"], create_app(database)
    commits, is_busy, may_go = [], threading.Event(), threading.Event()
    app.state.committer.put(lambda _: (is_busy.set(), may_go.wait(60)), lambda _: None)
    assert is_busy.wait(60)

    def post(machine):
        headers = {"Authorization": f"Bearer {machine.token}"}
        return TestClient(app).post("/v1/packets", content=batch(healthy(0, 1)), headers=headers).status_code

    with ThreadPoolExecutor(4) as senders:
        statuses = senders.map(post, machines)
        wait_until(lambda: len(app.state.committer) == 4, "the requests")
        with database.write() as connection:
            revoke_token(connection, machines[1].token)
        event.listen(database.engine, "commit", commits.append)
        may_go.set()
        assert list(statuses) == [200, 401, 200, 200]
    assert len(commits) == 1
    assert [len(machine.clips) for machine in machines] == [1, 0, 1, 1]
