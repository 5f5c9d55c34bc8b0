"""Walks all forms, so that a new one cannot miss what holds for the others."""

import re
from urllib.parse import urlsplit

import pytest
from selectolax.lexbor import LexborHTMLParser
from sqlalchemy import update
from support.serving import DEV_EUI, Machine, Receiver, rows
from support.viewing import PASSWORD, alarming, form_of, logged_in, problem

from stapes.server.access import users
from stapes.server.access.tokens import add_token
from stapes.server.admin import manage
from stapes.server.db import schema
from stapes.server.notify import management
from stapes.server.notify.channels import open_channel
from stapes.server.web.dashboard.rendering import templates

UNGUARDED = ("/login", "/logout")
# Those that end what others need come last.
LAST = re.compile("/normal|/relearn|/remove")


def test_every_form_in_a_template_has_an_action_and_the_hidden_fields():
    posting = []
    for name in templates.list_templates():
        source = templates.loader.get_source(templates, name)[0]
        for form in re.findall("<form.*?</form>", source, re.S):
            tag = form.partition(">")[0]
            assert " action=" in tag, name
            if 'method="post"' in tag.lower() and name != "login.html":
                assert "{{ csrf_field }}" in form, name
                posting.append(name)
    assert {"add.html", "phone/links.html"} <= set(posting)


def forms_of(client):
    """The page of each form's action, from following every link once for each kind of address."""
    found, seen, waiting = {}, set(), ["/"]
    while waiting:
        path = waiting.pop(0)
        if (kind := re.sub("[0-9]+", "N", path)) in seen:
            continue
        seen.add(kind)
        response = client.get(path)
        assert response.status_code == 200, path
        page = LexborHTMLParser(response.text if "html" in response.headers["content-type"] else "")
        waiting += [urlsplit(link.attrs["href"]).path for link in page.css('a[href^="/"]')]
        found = {form.attrs["action"]: path for form in page.css("form[method=post]")} | found
    return {action: page for action, page in found.items() if action not in UNGUARDED}


@pytest.fixture
def receiver():
    with Receiver() as running:
        yield running


def stored(database):
    tables = set(schema.metadata.sorted_tables) - {schema.sessions, schema.submissions, schema.login_attempts}
    return {table.name: rows(database, table) for table in tables}


@pytest.mark.slow
def test_every_form_outlives_a_login_and_takes_effect_once_or_comes_back(database, receiver, monkeypatch):
    monkeypatch.setattr("stapes.server.web.phone.tagger_files.install", lambda *_, **__: None)
    client = logged_in(database)
    client.base_url = "https://testserver"  # Phones need HTTPS.
    manage.configure(database, alarming(database).id, dev_eui=DEV_EUI)
    Machine(database, "walk", kind="phone")
    management.add(database, [(open_channel(receiver.url), None)], management.Route(), "")
    users.add_user(database, "bob", PASSWORD, "read")
    with database.write() as connection:
        add_token(connection, "reports", "read")

    forms, done = forms_of(client), []
    for action in sorted(forms, key=lambda action: (bool(LAST.search(action)), action)):
        page = client.get(forms[action])
        if not (form := LexborHTMLParser(page.text).css_first(f'form[action="{action}"]')):
            continue  # An earlier form has done away with it.
        needed = form.css("input[required]:not([type]), textarea[required]")
        typed = {field.attrs["name"]: f"walked {len(done)}" for field in needed}
        before = stored(database)
        with database.write() as connection:
            connection.execute(update(schema.sessions).values(expires_at=0))
        login = client.post(action, data=form_of(page, action) | typed)
        back = client.post("/login", data=form_of(login, "/login") | {"name": "ada", "password": PASSWORD})
        fields = form_of(back, action)
        assert typed.items() <= fields.items() and stored(database) == before, action

        first, after = client.post(action, data=fields), stored(database)
        second = client.post(action, data=fields)
        assert (second.status_code, second.url, stored(database)) == (first.status_code, first.url, after), (
            action
        )
        if first.is_success:
            assert first.request.method == "GET", action
            done.append(action)
        else:
            assert first.is_client_error and problem(first) and after == before, action
            assert typed.items() <= form_of(first, action).items(), action
    assert {"/add", "/phone/links", "/sensors/1/token", "/access/users", "/sensors/1/remove"} <= set(done)
    assert len(receiver.messages) == 1  # The test that was sent twice.
