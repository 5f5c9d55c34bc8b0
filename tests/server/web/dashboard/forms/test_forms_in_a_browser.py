import time

import pytest
from playwright.sync_api import expect
from sqlalchemy import update
from support.browsers import PHONE, chromium, log_in, scrolls_sideways, serving, visiting
from support.serving import Machine, rows
from support.viewing import PASSWORD, alarming

from stapes.server.access import users
from stapes.server.admin import actions, manage
from stapes.server.db import schema
from stapes.server.web.app import create_app


@pytest.fixture(scope="module")
def browser():
    with chromium() as opened:
        yield opened


@pytest.fixture
def page(browser, database):
    users.set_password(database, "ada", PASSWORD)
    with serving(create_app(database)) as url, visiting(browser, url, PHONE) as opened:
        log_in(opened, "ada", PASSWORD)
        yield opened


def test_double_clicks_and_reloads_repeat_nothing_and_hide_no_token(page, database, monkeypatch):
    def slowly(action):
        return lambda *given, **named: time.sleep(0.6) or action(*given, **named)

    def click_twice(name):
        sent = []
        page.on("request", lambda request: sent.append(request.method))
        page.get_by_role("button", name=name).evaluate(
            "it => { it.click(); setTimeout(() => it.click(), 200) }"
        )
        return sent

    for name in ("add_sensor", "remove_sensor"):
        monkeypatch.setattr(manage, name, slowly(getattr(manage, name)))
    page.goto("/add")
    page.get_by_label("Name").first.fill("fan")
    page.get_by_label("Find a machine's faults").check()
    sent = click_twice("Add")
    assert page.locator("#token").inner_text().startswith("stp_") and sent.count("POST") == 2

    page.goto("/sensors/1/token")
    page.get_by_role("button", name="Replace the token").click()
    token = page.locator("#token").inner_text()
    page.reload()
    assert page.locator("#token").inner_text() == token and len(rows(database, schema.tokens)) == 2

    page.goto("/sensors/1/remove")
    click_twice("Remove the sensor")
    expect(page.locator("h1")).to_have_text("No sensors yet")


def test_what_was_typed_outlives_the_login(page, database):
    pump = Machine(database)
    page.goto("/sensors/1/settings")
    page.get_by_label("Calibration in dB").fill("120.5")
    with database.write() as connection:
        connection.execute(update(schema.sessions).values(expires_at=0))
    page.get_by_role("button", name="Save").click()
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_label("Name").fill("ada")
    page.get_by_role("button", name="Log in").click()
    page.wait_for_url("**/sensors/1/settings")
    expect(page.locator("main [role=alert]")).to_contain_text("Nothing was saved yet")
    page.get_by_role("button", name="Save").click()
    page.wait_for_url("**/sensors/1")
    assert pump.row.calibration == 120.5


def test_a_stale_button_returns_to_its_page_which_can_be_reloaded(page, database):
    alarming(database)
    page.goto("/sensors/1")
    actions.learn_again(database, 1, "bob")
    page.get_by_role("button", name="Acknowledge").click()
    expect(page.locator("main [role=alert]")).to_contain_text("already ended")
    assert page.reload().status == 200 and page.url.endswith("/sensors/1")


def test_the_menu_leads_to_pages_that_fit_a_phone(page):
    for name in ("Users and tokens", "Your password"):
        page.locator("#menu summary").click()
        assert not scrolls_sideways(page)
        page.locator("#menu").get_by_role("link", name=name).click()
        expect(page).to_have_title(f"{name} · Stapes")
        assert not scrolls_sideways(page)
