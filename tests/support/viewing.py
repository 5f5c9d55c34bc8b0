"""A logged-in client, and sensors in the states that the dashboard's tests look at."""

import html
import re
import time

from fastapi.testclient import TestClient
from selectolax.lexbor import LexborHTMLParser

from stapes.archive import Archive
from stapes.server.access import users
from stapes.server.access.tokens import add_token
from stapes.server.admin import actions
from stapes.server.web.app import create_app
from support.classifiers import classifier_for, rain, whistles
from support.serving import Machine, faulty, healthy

PASSWORD = "a long password"
NOON = 1_700_049_600  # 15 November 2023, in UTC.
HOSTILE = "<img src=x onerror=alert(1)>\"'{{7*7}}</title></svg>&amp;"


def client_of(database, scope="admin"):
    with database.write() as connection:
        token = add_token(connection, "ada", scope)
    return TestClient(
        create_app(database), headers={"Authorization": f"Bearer {token}", "Accept": "text/html"}
    )


def logged_in(database, name="ada", scope="admin"):
    """A client with a session, as a browser has."""
    users.set_password(database, name, PASSWORD, scope)
    client = TestClient(create_app(database), headers={"Accept": "text/html"})
    client.post("/login", data={"name": name, "password": PASSWORD})
    return client


def form_of(response, action):
    """What a browser would send for a form of this page, left as it is."""
    page, fields = LexborHTMLParser(response.text), {}
    for field in page.css(f'form[action="{action}"]')[0].css("input[name], textarea[name], select[name]"):
        name, kind = field.attrs["name"], field.attrs.get("type")
        if field.tag == "select":
            option = field.css_first("[selected]") or field.css_first("option")
            fields[name] = option.attrs.get("value", option.text()) or "" if option else ""
        elif kind not in ("checkbox", "radio"):
            fields[name] = field.attrs.get("value") or field.text()
        elif "checked" in field.attrs:
            fields[name] = field.attrs.get("value", "on")
    return fields


def submit(client, page, action=None, /, **typed):
    """Open the page, type into its form, and send that."""
    return client.post(action or page, data=form_of(client.get(page), action or page) | typed)


def problem(response):
    """The message on a form that came back."""
    return LexborHTMLParser(response.text).css("main [role=alert]")[0].text()


def words(response):
    """What a page says, without its markup."""
    assert response.status_code == 200, response.text
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", response.text)).split())


def names(response):
    return [html.unescape(name) for name in re.findall('<a class="name"[^>]*>(.*?)</a>', response.text)]


def watched(database, name="pump", began=None):
    machine = Machine(database, name, baseline_clips=20)
    machine.send(healthy(0, 22), began=began)
    return machine


def alarming(database, name="pump", began=None):
    began = began or round(time.time()) - 700
    machine = watched(database, name, began)
    machine.send(faulty(10), began=began + 60, every=60)
    assert machine.state == "alarm"
    return machine


def street(database, name="street", labels=("siren", "rain"), loud=1, quiet=3, began=NOON, **settings):
    """Its loud clips get the first label, and its quiet ones the second."""
    sensor, file = Machine(database, name, **settings), database.folder / "city.model"
    classifier_for(labels).save(file)
    actions.attach(database, Archive.load(file), file.name, sensor.id)
    sensor.send(whistles(1) * loud + rain(1) * quiet, began=began)
    return sensor
