import csv
import os
import shlex
import shutil
import subprocess
import sys
import time
from urllib.parse import quote

import pytest
from playwright.sync_api import expect
from sqlalchemy import update
from support.browsers import PHONE, chromium, log_in, scrolls_sideways, serving, visiting
from support.serving import faulty, rows
from support.streets import Street
from support.viewing import HOSTILE, NOON, PASSWORD, alarming, street, watched

from stapes.server.access import users
from stapes.server.admin import actions
from stapes.server.db import schema
from stapes.server.scoring.scheduler import Scorer
from stapes.server.web.app import create_app


@pytest.fixture(scope="module")
def browser():
    with chromium() as opened:
        yield opened


@pytest.fixture
def page(browser, database):
    users.set_password(database, "ada", PASSWORD)
    with (
        serving(create_app(database)) as url,
        visiting(browser, url, PHONE, timezone_id="Asia/Tokyo") as opened,
    ):
        opened.clock.install()
        opened.request.post("/login", form={"name": "ada", "password": PASSWORD}, max_redirects=0)
        opened.context.add_cookies([{"name": "stapes_zone", "value": "Asia/Tokyo", "url": url}])
        yield opened


def refresh(page):
    """Skip the page's pause."""
    page.clock.fast_forward(10_000)


def test_a_newcomer_takes_a_real_valve_from_an_empty_server_to_an_acknowledged_alarm(
    page, database, recordings, tmp_path
):
    page.context.clear_cookies()
    log_in(page, "ada", PASSWORD)
    expect(page.locator("footer")).to_contain_text("Times are in Asia/Tokyo")
    page.get_by_role("link", name="Add a sensor").click()
    page.get_by_label("Name").first.fill("Valve 7")
    page.get_by_role("button", name="Add").click()
    expect(page.locator("fieldset input:invalid")).to_have_count(2)
    page.get_by_label("Find a machine's faults").check()
    page.get_by_role("button", name="Add").click()
    token, *command = shlex.split(page.locator("#command").inner_text())
    page.get_by_role("link", name="Go to the sensor").click()
    expect(page.locator("#status")).to_contain_text("No clip has arrived yet")

    valve, folder = recordings / "machines" / "valve", tmp_path / "recorder"
    folder.mkdir()
    for number, path in enumerate(sorted(valve.glob("train/*")) + sorted(valve.glob("test/*anomaly*"))[:20]):
        shutil.copyfile(path, folder / f"{number:03}.flac")
        os.utime(folder / f"{number:03}.flac", (0, time.time() - 5_000 + 60 * number))
    command[command.index("mic")] = folder
    once = ["--once", "--settle", "0", "--outbox", tmp_path / "outbox"]
    subprocess.run(
        [sys.executable, "-m", *command, *once], check=True, env=os.environ | dict([token.split("=")])
    )
    Scorer(database).drain()

    refresh(page)
    (alarm,) = rows(database, schema.alarms)
    expect(page.locator("#status")).to_contain_text(alarm.explanation, ignore_case=True)
    expect(page.get_by_role("heading", name="What changed")).to_be_visible()
    page.get_by_role("button", name="Acknowledge").click()
    expect(page.locator("#status")).to_contain_text("Acknowledged by ada")

    page.goto("/export?sensor=Valve 7")
    with page.expect_download() as download:
        page.get_by_role("button", name="Download").click()
    with download.value.path().open(encoding="utf-8-sig") as file:
        assert [row["sensor"] for row in csv.DictReader(file)] == ["Valve 7"] * 70


def test_hostile_and_long_text_stays_text_and_no_page_scrolls_sideways_on_a_phone(page, database):
    pump = alarming(database, HOSTILE)
    pump.beat(interval=60, version=HOSTILE)
    actions.acknowledge(database, 1, HOSTILE)
    street(database, "W" * 80, labels=(HOSTILE, "W" * 80), calibration=120)
    paths = [
        "/",
        f"/?q={quote(HOSTILE)}",
        "/alarms",
        "/sounds",
        "/sensors/1",
        "/sensors/2",
        "/sensors/2/clips",
    ]
    for path in [*paths, "/clips/30", "/clips/33", "/alarms/1/normal", "/sensors/1/settings"]:
        page.goto(path)
        assert HOSTILE in page.locator("main").text_content(), path
        assert page.locator("img").count() == 0 and not scrolls_sideways(page), path


def test_a_live_page_keeps_what_is_typed_and_says_when_it_is_stale(page, database):
    pump = watched(database)
    page.goto("/")
    page.get_by_role("searchbox").fill("half a na")
    pump.send(faulty(40))
    refresh(page)
    expect(page.locator("tbody")).to_contain_text("not acknowledged")
    expect(page).to_have_title("(1) Fleet · Stapes")
    expect(page.get_by_role("searchbox")).to_have_value("half a na")
    expect(page.get_by_role("searchbox")).to_be_focused()

    page.context.set_offline(True)
    refresh(page)
    expect(page.get_by_role("alert")).to_contain_text("the server does not answer")
    page.context.set_offline(False)
    users.set_password(database, "ada", PASSWORD)  # This ends the session.
    refresh(page)
    expect(page.get_by_role("alert")).to_contain_text("you are logged out")


def test_sound_plays_on_through_a_refresh_and_times_are_the_viewers(page, database):
    sensor = street(database)
    sensor.beat(interval=60, replay=["opus"])
    page.goto("/clips/1")
    expect(page.get_by_role("heading", level=1)).to_have_text("Clip of 15 Nov 2023 21:00:00")
    page.get_by_role("button", name="Ask the sensor for its sound").click()
    expect(page.locator("#sound")).to_contain_text("The sensor was asked")
    page.locator("audio").evaluate("player => { player.loop = player.muted = true; return player.play(); }")

    with database.write() as connection:  # Both parts of the page change.
        connection.execute(update(schema.replays).values(requested_at=time.time() - 7_200))
        connection.execute(update(schema.clips).values(sound_group="changed"))
    refresh(page)
    expect(page.locator("#facts")).to_contain_text("changed")
    assert page.locator("audio").evaluate("player => [player.paused, player.duration]") == [False, 2]

    page.get_by_role("button", name="Log out").click()
    expect(page.get_by_role("button", name="Log in")).to_be_visible()
    page.goto("/clips/1")
    expect(page.get_by_role("button", name="Log in")).to_be_visible()


def test_a_streets_pages_fit_a_phone_with_text_twice_as_large(database, page):
    Street(database).hear((NOON + 9_000 * turn, 50 + 10 * (turn % 4), "Jackhammer") for turn in range(20))
    for path in ("/", "/sensors/1", "/sensors/1/clips", "/clips/1", "/sounds"):
        page.goto(path)
        page.evaluate(
            """[...document.querySelectorAll("body, body *")]
            .map((each) => [each, parseFloat(getComputedStyle(each).fontSize)])
            .forEach(([each, size]) => (each.style.fontSize = `${2 * size}px`))"""
        )
        assert not scrolls_sideways(page), path
    assert page.get_by_label("Search sensors").bounding_box()["width"] > 0.9 * PHONE["width"]
