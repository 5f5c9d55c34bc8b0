import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from support.serving import rows
from support.viewing import HOSTILE, PASSWORD, client_of, logged_in, problem, submit, words

from stapes.server.access import users
from stapes.server.db import schema
from stapes.server.errors import ConflictError, UnknownCallerError

NEW = "another long one"


def secret(response):
    return re.search('class="secret"[^>]*>([^<]*)', response.text)[1]


def change(client, old=PASSWORD, new=NEW, again=NEW):
    return submit(client, "/account", old_password=old, new_password=new, repeated_password=again)


def test_a_user_is_added_promoted_given_a_new_password_and_removed(database):
    client = logged_in(database)
    first = secret(submit(client, "/access", "/access/users", name=" Bob"))
    assert users.log_in(database, "bob", first, "here") and users.scope_of(database, "bob") == "read"
    assert "already a user" in problem(submit(client, "/access", "/access/users", name="BOB", scope="admin"))
    submit(client, "/access", "/access/users/2/scope")
    second = secret(submit(client, "/access", "/access/users/2/password"))
    assert users.log_in(database, "bob", second, "here") and users.scope_of(database, "bob") == "admin"
    with pytest.raises(UnknownCallerError):
        users.log_in(database, "bob", first, "here")
    assert "bob" not in words(submit(client, "/access", "/access/users/2/remove"))


def test_a_token_is_made_and_revoked(database):
    client = logged_in(database)
    token = secret(submit(client, "/access", "/access/tokens", name=HOSTILE))
    bearer, listing = {"Authorization": f"Bearer {token}"}, client.get("/access")
    assert HOSTILE in words(listing) and token not in listing.text
    assert [client.get(path, headers=bearer).status_code for path in ("/metrics", "/access")] == [200, 403]
    submit(client, "/access", f"/access/tokens/{token.split('_')[1]}/revoke")
    assert client.get("/metrics", headers=bearer).status_code == 401


def test_a_reader_changes_their_own_password_and_stays_logged_in_here_alone(database):
    elsewhere, client = logged_in(database, "bob", "read"), client_of(database, "read")
    assert client.post("/account").status_code == 403
    del client.headers["Authorization"]
    client.post("/login", data={"name": "bob", "password": PASSWORD})
    for wrong, cause in (
        ({"old": "x"}, "is wrong"),
        ({"again": "x"}, "differ"),
        ({"new": "x", "again": "x"}, "10"),
    ):
        refused = change(client, **wrong)
        assert cause in problem(refused) and PASSWORD not in refused.text and NEW not in refused.text
    assert "is changed" in words(change(client)) and elsewhere.get("/").url.path == "/login"
    assert users.log_in(database, "bob", NEW, "here") and users.scope_of(database, "bob") == "read"


def test_guessing_the_present_password_is_limited(database):
    client = logged_in(database)
    for _ in range(users.ATTEMPTS_BY_ADDRESS):
        change(client, old="a guess")
    assert "Too many" in problem(change(client))


def test_admins_who_remove_each_other_at_once_leave_one(each_database):
    def remove(name):
        with suppress(ConflictError):
            users.remove_user(each_database, name)

    names = [users.add_user(each_database, name, PASSWORD, "admin") for name in "abcd"]
    with ThreadPoolExecutor() as pool:
        list(pool.map(remove, names))
    [last] = rows(each_database, schema.users)
    with pytest.raises(ConflictError, match="last admin"):
        users.set_scope(each_database, last.name, "read")


@pytest.mark.parametrize("reader", ["bob", "admin"])
def test_a_server_with_only_readers_gets_an_admin(database, reader):
    client = logged_in(database, reader, "read")
    assert users.log_in(database, "admin", users.ensure_first_user(database), "here")
    assert users.scope_of(database, "admin") == "admin" and "Add a user" not in client.get("/access").text
