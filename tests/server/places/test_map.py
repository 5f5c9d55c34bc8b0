import json
import time

import numpy as np
import pytest
from playwright.sync_api import expect
from sqlalchemy import delete
from support.browsers import PHONE, chromium, log_in, scrolls_sideways, serving, visiting
from support.serving import Machine, rows
from support.streets import CALIBRATION, Street, tags
from support.viewing import HOSTILE, PASSWORD, client_of, logged_in, problem, submit, words

from stapes.cli.main import run
from stapes.codecs.container import Record, to_bytes
from stapes.errors import SettingError
from stapes.server.access import users
from stapes.server.admin import actions
from stapes.server.db.schema import clips, place_sums
from stapes.server.ingest import store
from stapes.server.labels import corrections
from stapes.server.places import cells
from stapes.server.places.geometry import Position
from stapes.server.places.place_sums import PLACE, withdraw
from stapes.server.settings import Settings, Tiles
from stapes.server.web.app import create_app
from stapes.server.web.phone import messages

HERE, THERE = (51.5001, -0.1001), (51.51, -0.12)
NOW = int(time.time()) - 3_600


def walk(database, name, heard, calibration=None, stream=1):
    phone = Machine(database, name, kind="phone", calibration=calibration)
    for step, (place, *sound) in enumerate(heard):
        record = Record(tags(*sound), stream, step, NOW + 10 * step, 0, 10)
        store.take_packets(database, phone.id, to_bytes([record]), place)
    phone.scorer.drain()


def features(database, query=""):
    response = client_of(database, "read").get(f"/api/v1/map.geojson{query}")
    assert response.headers["content-type"] == "application/geo+json"
    return response.json()["features"]


def test_a_cell_keeps_calibrated_and_uncalibrated_levels_apart(each_database):
    walk(each_database, "meter", [(HERE, 60), (HERE, 70), (None, 90)], 120)
    walk(each_database, "phone", [(HERE, 100, "Bird"), (THERE, 50, "Bird")], stream=2)
    mixed, relative = features(each_database)
    assert mixed["properties"] == {
        "kind": "cell", "metres": 50, "laeq": 67.4, "laeq_dbfs": -20, "source": "road", "seconds": 30
    }  # fmt: skip
    assert (relative["properties"]["laeq"], relative["properties"]["laeq_dbfs"]) == (None, -70)
    (ring,) = mixed["geometry"]["coordinates"]
    (west, south), _, (east, north), *_ = ring
    assert ring == [[west, south], [east, south], [east, north], [west, north], [west, south]]
    assert west <= HERE[1] < east and south <= HERE[0] < north
    page = client_of(each_database).get("/map")
    assert 'class="spl spl-5" data-at' in page.text and 'class="dbfs dbfs-1" data-at' in page.text
    assert "LAeq in dB(A)" in words(page) and "Uncalibrated, in dBFS(A)" in words(page)
    assert "2 phone links" in page.text and not features(each_database, f"?until={NOW}")

    with each_database.write() as connection:
        connection.execute(delete(clips))
    assert features(each_database) == [mixed, relative]


def test_a_withdrawn_place_leaves_the_map(database):
    class Withdrawal:
        stream, sequences = 1, (0,)

    walk(database, "phone", [(HERE, 60), (THERE, 50)])
    messages.withdraw_places(database, Withdrawal)
    assert [each["properties"]["laeq_dbfs"] for each in features(database)] == [-70]
    stored = np.frombuffer(b"".join(row.places for row in rows(database, place_sums)), PLACE)
    assert stored[["latitude", "longitude"]].tolist() == [THERE]


def test_cells_follow_corrections_rescoring_and_withdrawals_and_a_span_may_cut_a_quarter(each_database):
    random, phone = np.random.default_rng(0), Street(each_database, kind="phone")
    for place in [HERE, THERE, (51.50012, -0.10012), None] * 2:
        sounds = random.integers(40, 90, 8).tolist(), random.choice(["Car", "Bird"], 8)
        phone.hear(zip((NOW - random.integers(0, 3_000, 8)).tolist(), *sounds, strict=True), place=place)
    for clip in phone.clips[::3]:
        corrections.correct(each_database, clip.id, "ada", "Train")
    with each_database.write() as connection:
        for _ in range(2):
            withdraw(connection, clips.c.id % 5 == 0)
    actions.score_again(each_database, phone.id)
    phone.scorer.drain()
    corrections.take_back(phone.scorer.cache, phone.clips[0].id)

    for start, end in [(0, 10**12), *np.sort(NOW - random.integers(0, 3_000, (20, 2))).tolist()]:
        within = [clip for clip in phone.clips if start <= clip.time < end and clip.latitude]
        expected = []
        for is_there in (False, True):
            if own := [clip for clip in within if (clip.latitude == THERE[0]) == is_there]:
                level = 10 * np.log10(np.mean([10 ** (clip.laeq / 10) for clip in own])) + CALIBRATION
                sources = sorted(clip.source for clip in own)
                longest = max(sources, key=sources.count)
                expected.append((10 * len(own), pytest.approx(level), None, longest, phone.id, 1))
        with each_database.read() as connection:
            assert list(cells.gather(connection, start, end, 250)[1].values()) == expected


def test_too_many_cells_are_gathered_into_larger_ones(database, monkeypatch):
    monkeypatch.setattr(cells, "MOST_CELLS", 1)
    walk(database, "phone", [(HERE, 60), (THERE, 50)])
    (cell,) = features(database)
    assert cell["properties"]["metres"] > 1_000 and cell["properties"]["seconds"] == 20


@pytest.mark.parametrize("place", [(0, 0), (69.65, 18.96), (-33.87, 151.21), (90, 180), (-90, -180)])
def test_cells_are_square_and_stay_on_the_globe(place):
    west, south, east, north = cells.cells_of(*place, 100)
    assert -180 <= west <= place[1] <= east <= 180 and -90 <= south <= place[0] <= north <= 90
    if abs(place[0]) < 80:
        sides = [
            Position(south, west).metres_to(Position(*other)) for other in ((north, west), (south, east))
        ]
        assert sides == pytest.approx([100, 100], rel=0.03)


@pytest.mark.slow
def test_a_position_is_set_by_command_api_and_page(database, tmp_path):
    street, data = Street(database).hear([(NOW, 60)]), ["--data", str(database.folder)]
    assert run(["sensor", "set", "street", "--position", "-33.87, 151.21", *data]) == 0
    for _ in range(2):
        assert run(["map", "-o", str(tmp_path / "map.geojson"), *data]) == 0
    (point,) = json.loads((tmp_path / "map.geojson").read_text())["features"]
    assert (point["geometry"]["coordinates"], point["properties"]["laeq"]) == ([151.21, -33.87], 60)
    assert run(["sensor", "set", "street", "--position", "151.21,-33.87", *data]) == 2

    client_of(database).patch(f"/api/v1/sensors/{street.id}", json={"latitude": 0, "triggered": True})
    (point,) = features(database)
    assert (point["geometry"]["coordinates"], point["properties"]["laeq"]) == ([151.21, 0], None)
    browser, settings = logged_in(database), f"/sensors/{street.id}/settings"
    assert "both a latitude and a longitude" in problem(submit(browser, settings, latitude=""))
    submit(browser, settings, longitude="2.5")
    assert features(database)[0]["geometry"]["coordinates"] == [2.5, 0]
    assert run(["sensor", "set", "street", "--clear", "position", *data]) == 0 and not features(database)


def test_a_tile_server_is_let_in_on_the_map_alone(database):
    client = client_of(database)
    closed = client.get("/map").headers["content-security-policy"]
    client.app.state.settings = Settings(tiles=Tiles.checked("https://tiles.example/{z}/{x}/{y}.png", "© Us"))
    Street(database, latitude=1, longitude=1)
    page = client.get("/map")
    assert page.headers["content-security-policy"] == closed.replace(
        "img-src", "img-src https://tiles.example"
    )
    assert "© Us" in words(page) and client.get("/").headers["content-security-policy"] == closed


@pytest.mark.parametrize(
    ("template", "credit"),
    [
        ("https://tiles.example/{z}/{x}/{y}.png", ""),
        ("https://tiles.example/tile.png", "Us"),
        ("https://{s}.tiles.example/{z}/{x}/{y}.png", "Us"),
        ("https://tiles.example/{z}/{x}/{y}{r}.png", "Us"),
        ("https://me:secret@tiles.example/{z}/{x}/{y}.png", "Us"),
    ],
)
def test_a_tile_server_needs_a_plain_address_and_its_credit(template, credit):
    with pytest.raises(SettingError):
        Tiles.checked(template, credit)


@pytest.mark.system
def test_the_map_zooms_pans_and_leads_to_sensors_in_a_browser(database):
    street = Street(database, HOSTILE, latitude=51.505, longitude=-0.11).hear([(NOW, 60)])
    walk(database, "phone", [(HERE, 60), (THERE, 50)])
    users.set_password(database, "ada", PASSWORD)
    app = create_app(database)
    with chromium() as browser, serving(app) as url, visiting(browser, url, PHONE) as page:
        log_in(page, "ada", PASSWORD)
        page.goto("/map")
        first, second = (each.bounding_box() for each in page.locator("#cells rect").all())
        metres = float(page.inner_text("#scale").split()[0]) / page.locator("#scale").bounding_box()["width"]
        assert (first["y"] - second["y"]) * metres == pytest.approx(1_100, abs=60)
        assert first["x"] > second["x"] and not scrolls_sideways(page)
        page.locator("#cells rect").first.click()
        expect(page.locator("#chosen")).to_contain_text("dBFS(A), uncalibrated")
        scale, centre = page.inner_text("#scale"), page.inner_text("#centre")
        page.get_by_label("Zoom in").click(click_count=2)
        expect(page.locator("#scale")).not_to_have_text(scale)
        page.locator("#sites circle").drag_to(page.locator("#map > svg"), target_position={"x": 60, "y": 90})
        expect(page.locator("#centre")).not_to_have_text(centre)
        page.locator("#sites circle").click()
        page.wait_for_url(f"**/sensors/{street.id}")

        app.state.settings = Settings(tiles=Tiles.checked(url + "/tiles/{z}/{x}/{y}.png", "Us"))
        page.goto("/map")
        assert f"{url}/tiles/14/8186/5448.png" in page.inner_html("#tiles")
