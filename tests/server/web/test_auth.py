import re

import pytest
from fastapi import Request, Response
from fastapi.routing import iter_route_contexts
from fastapi.testclient import TestClient
from sqlalchemy import update
from support.serving import Machine, batch, healthy

from stapes.errors import SettingError
from stapes.protocol import MAX_BODY_BYTES, Reply
from stapes.server.access import users
from stapes.server.access.tokens import add_token, revoke_token
from stapes.server.admin import manage
from stapes.server.db import schema
from stapes.server.errors import TooOftenError, UnknownCallerError
from stapes.server.web import dependencies
from stapes.server.web.app import create_app

PASSWORD = "correct hörse"
OPEN = re.compile(r"/login|/static/.*|/favicon.*|/phone/?|/phone/static/.*|/phone/offline\.js")


@pytest.fixture(autouse=True)
def quick_hashing(monkeypatch):
    monkeypatch.setattr(users, "_SCRYPT", (16, 8, 1))


@pytest.fixture
def client(database):
    app = create_app(database)

    @app.post("/login-for-test")
    def log_in(request: Request, response: Response) -> None:
        dependencies.start_session(request, response, " Ada", PASSWORD)

    return TestClient(app, follow_redirects=False)


def bearer(database, scope, sensor_id=None):
    with database.write() as connection:
        return {"Authorization": f"Bearer {add_token(connection, 'test', scope, sensor_id)}"}


def statuses(database, headers=None):
    """Of every route that is not open to all, by method and path."""
    app = create_app(database)
    client = TestClient(app, follow_redirects=False)
    return {
        (method, route.path): client.request(
            method, re.sub("{.*?}", "1", route.path), headers=headers
        ).status_code
        for route in iter_route_contexts(app.routes)
        if not OPEN.fullmatch(route.path)
        for method in route.methods
    }


@pytest.mark.slow
def test_no_route_answers_a_stranger(database):
    Machine(database).send(healthy(0, 1))
    found = statuses(database)
    assert ("GET", "/openapi.json") in found and ("POST", "/v1/packets") in found
    assert {route: status for route, status in found.items() if status != 401} == {}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("scope", "allowed"),
    [
        ("sensor", "POST /v1/(packets|heartbeat|replay)"),
        ("phone", ".* /phone/.*"),
        ("lorawan", "POST /v1/lorawan"),
        ("read", "(GET|HEAD) .*|POST /(logout|account.*)"),
    ],
)
def test_a_token_opens_only_what_its_scope_allows(database, scope, allowed):
    sensor_id = Machine(database).id
    found = statuses(database, bearer(database, scope, sensor_id if scope in ("sensor", "phone") else None))
    opened = [" ".join(route) for route, status in found.items() if status not in (401, 403)]
    assert [route for route in opened if not re.fullmatch(allowed, route)] == []


def test_a_revoked_or_forged_token_is_refused_in_the_protocols_words(database, client):
    machine = Machine(database)

    def post(token):
        response = client.post("/v1/packets", content=batch([]), headers={"Authorization": f"Bearer {token}"})
        assert Reply.parse(response.content).status == response.status_code
        return response.status_code

    assert [post(machine.token), post(machine.token[:17] + "0" * 40), post("x")] == [200, 401, 401]
    new = manage.new_token(database, machine.id)
    assert [post(machine.token), post(new)] == [401, 200]
    with database.write() as connection:
        revoke_token(connection, new)
    assert post(new) == 401


def test_the_database_holds_no_secret(database):
    token = Machine(database).token
    users.set_password(database, "ada", PASSWORD)
    session = users.log_in(database, "ada", PASSWORD, "here")
    stored = b"".join(file.read_bytes() for file in database.folder.iterdir())
    assert b"ada" in stored and not any(each.encode() in stored for each in (token[17:], PASSWORD, session))


def test_a_session_changes_nothing_without_its_csrf_token(database, client):
    users.set_password(database, "ada", PASSWORD)
    cookie = client.post("/login-for-test").headers["set-cookie"]
    assert "HttpOnly" in cookie and "SameSite=lax" in cookie
    with database.read() as connection:
        proof = {"X-CSRF-Token": users.session_caller(connection, *client.cookies.values()).csrf}

    def add(**headers):
        return client.post("/api/v1/sensors", json={"name": "pump"}, headers=headers).status_code

    assert client.get("/api/v1/sensors").status_code == 200
    assert (
        add() == add(**{"X-CSRF-Token": "guess"}) == add(**proof, **{"Sec-Fetch-Site": "cross-site"}) == 403
    )
    assert add(**proof) == 201


def test_a_session_ends_with_time_and_with_a_new_password(each_database):
    def expire():
        with each_database.write() as connection:
            connection.execute(update(schema.sessions).values(expires_at=0))

    users.set_password(each_database, "ada", PASSWORD, "read")
    for ending in (expire, lambda: users.set_password(each_database, "ADA", PASSWORD)):
        secret = users.log_in(each_database, "ada", PASSWORD.replace("ö", "o\u0308"), "here")
        with each_database.read() as connection:
            assert users.session_caller(connection, secret).scope == "read"
            ending()
            with pytest.raises(UnknownCallerError):
                users.session_caller(connection, secret)


def test_guessing_locks_out_the_guesser_alone(each_database):
    users.set_password(each_database, "ada", PASSWORD)
    for attempt in range(users.ATTEMPTS_BY_ADDRESS):
        with pytest.raises(UnknownCallerError):
            users.log_in(each_database, ["ada", "no\0body"][attempt % 2], "guess", "there")
    with pytest.raises(TooOftenError):
        users.log_in(each_database, "ada", PASSWORD, "there")
    assert users.log_in(each_database, "ada", PASSWORD, "here")


def test_the_first_password_is_drawn_once_and_kept_private(database):
    drawn, file = users.ensure_first_user(database), database.folder / users.FIRST_PASSWORD_FILE
    assert (file.read_text().strip(), file.stat().st_mode & 0o077) == (drawn, 0)
    assert users.ensure_first_user(database, PASSWORD) is None
    assert users.log_in(database, "admin", drawn, "here")
    with pytest.raises(SettingError, match="at least"):
        users.set_password(database, "admin", "short")
    users.set_password(database, "admin", PASSWORD)
    assert not file.exists()


def test_a_body_over_the_limit_is_refused_whether_or_not_it_tells_its_length(database, client):
    headers, limit = bearer(database, "sensor", Machine(database).id), MAX_BODY_BYTES["replay"]
    for body in (bytes(limit + 1), iter([bytes(limit), b"!"])):
        assert Reply.parse(client.post("/v1/replay", content=body, headers=headers).content).status == 413
    assert client.post("/api/v1/sensors", content=iter([bytes(1 << 17)])).status_code == 413
