import json
from collections import defaultdict

import numpy as np
import pytest
from support.air import simulated_pair
from support.serving import Machine, rows
from support.streets import Street, at
from support.viewing import client_of, form_of, logged_in, problem, submit, words

from stapes.cli.main import run
from stapes.errors import SettingError
from stapes.server.air import readings
from stapes.server.air.hourly import hours_of
from stapes.server.air.readings import import_file
from stapes.server.air.tables import AirReading
from stapes.server.db import schema

DAY_FILE = (
    b"sensor_id;sensor_type;location;lat;lon;timestamp;P1;P2\n"
    b"7;SDS011;3;51.500;-0.100;2024-07-01T12:03:10;10;4\n7;SDS011;3;51.500;-0.100;2024-07-01T12:33:10;20;\n"
)


def test_readings_go_to_the_nearest_place_once_and_share_hours_with_its_sound(each_database):
    database = each_database
    Machine(database, "pump", task="detect", latitude=51.5, longitude=-0.1)
    Street(database, "far", task="classify", latitude=51.51, longitude=-0.1)
    near = Street(database, "near", latitude=51.501, longitude=-0.1, zone="Asia/Kolkata")
    near.hear([(at("2024-07-01 12:10"), 60)])
    first, again = (import_file(database, DAY_FILE, "day.csv")[0] for _ in range(2))
    assert (first.sensor, first.metres, first.new, first.missing, again.new) == ("near", 111, 3, 1, 0)
    client = client_of(database)
    assert client.get(f"/api/v1/sensors/{near.id}/air").json() == [
        {"time": at("2024-07-01 11:30"), "laeq": 60, "share": 1, "pm10": 10, "pm25": 4},
        {"time": at("2024-07-01 12:30"), "laeq": None, "share": None, "pm10": 20, "pm25": None},
    ]
    said = words(client.get(f"/sensors/{near.id}/air"))
    assert "LAeq in dB(A)" in said and "PM10 in" in said and "too early to tell" in said
    with pytest.raises(SettingError, match=r"far, is 54\.5 km away"):
        import_file(database, DAY_FILE.replace(b"51.500", b"52.000"), "day.csv")


@pytest.mark.slow
def test_a_revised_file_replaces_its_readings_and_another_station_adds_its_own(database):
    street, client = Street(database), client_of(database)

    def imported(value, station=""):
        text = f"time,no2\n2024-07-01T10:10Z,{value}"
        (stored,) = client.post(
            f"/api/v1/air/csv?sensor_id={street.id}&station={station}", content=text
        ).json()
        return (
            stored["new"],
            stored["changed"],
            client.get(f"/api/v1/sensors/{street.id}/air").json()[0]["no2"],
        )

    assert [imported(10), imported(20), imported(40, "roof")] == [(1, 0, 10), (0, 1, 20), (1, 0, 30)]


def test_readings_that_come_in_any_order_and_again_give_the_means_of_their_latest_values(each_database):
    random, sensor = np.random.default_rng(0), Street(each_database, zone="Asia/Kathmandu").row
    start, latest = at("2025-05-01 00:00", "Asia/Kathmandu"), {}
    for station in "ababa":
        times = (start + 300 * random.choice(np.arange(-200, 1_000), 300, replace=False)).tolist()
        sent = {(station, time): float(random.integers(3)) for time in times}
        given = [AirReading("no2", time, value) for (_, time), value in sent.items()]
        stored = readings.store(each_database, sensor, station, None, given)
        changed = sum(latest.get(key, value) != value for key, value in sent.items())
        assert (stored.new, stored.changed) == (len(sent.keys() - latest.keys()), changed)
        latest |= sent

    by_hour = defaultdict(lambda: defaultdict(list))
    for (station, time), value in latest.items():
        by_hour[(time - start) // 3_600][station].append(value)
    expected = [np.mean([np.mean(own) for own in by_hour[hour].values()]) for hour in range(60)]
    of_a = [time for station, time in latest if station == "a"]
    with each_database.read() as connection:
        assert hours_of(connection, sensor, start, start + 60 * 3_600).air["no2"] == pytest.approx(expected)
        assert readings.stations_of(connection, sensor.id)[0] == ("a", "no2", len(of_a), min(of_a), max(of_a))
    assert readings.forget(each_database, sensor.id, "a") == len(of_a)


def test_the_api_takes_readings_in_any_unit_and_deletes_them(database):
    street, client = Street(database, calibration=None), client_of(database)
    street.hear([(at("2024-07-01 12:10"), 60)])
    readings = [
        {"time": "2024-07-01T14:20+02:00", "quantity": "pressure", "value": 100_000, "unit": "Pa"},
        {"time": at("2024-07-01 12:20"), "quantity": "no2", "value": -999},
    ]
    body = {"sensor_id": street.id, "station": "roof", "readings": readings}
    assert client_of(database, "read").post("/api/v1/air", json=body).status_code == 403
    assert client.post("/api/v1/air", json=body).json()["missing"] == 1
    assert client.post(f"/api/v1/air/csv?sensor_id={street.id}", content=DAY_FILE).json()[0]["new"] == 3
    client.delete(f"/api/v1/sensors/{street.id}/air?station=7")
    assert client.get(f"/api/v1/sensors/{street.id}/air").json() == [
        {"time": at("2024-07-01 12:00"), "laeq_dbfs": -60, "share": 1, "pressure": 1000}
    ]
    readings[0]["time"] = "2024-07-01T14:20"
    assert client.post("/api/v1/air", json=body).status_code == 422


@pytest.mark.slow
def test_files_are_uploaded_on_the_dashboard(database):
    street, client = Street(database), logged_in(database)
    fields = form_of(client.get("/air"), "/air/import")
    del fields["files"]
    files = [("files", ("day.csv", DAY_FILE + b"\n" * 100_000)), ("files", ("<b>.csv", b"a,b"))]
    assert "has a position" in problem(client.post("/air/import", data=fields, files=files))
    said = words(client.post("/air/import", data=fields | {"sensor": "street"}, files=files))
    assert "3 readings of pm10, pm25 for street" in said and "Nothing was taken from <b>.csv" in said
    submit(client, f"/sensors/{street.id}/air", f"/sensors/{street.id}/air/forget", station="of 7")
    assert not rows(database, schema.air_readings)


def test_the_year_that_is_compared_ends_where_sound_and_readings_last_met(database):
    street = Street(database).hear([(at("2020-05-01 10:05"), 60), (at("2025-05-01 10:05"), 60)])
    import_file(database, b"time,no2\n2020-05-01 10:30Z,20\n2023-05-01 11:30Z,30", "air.csv", street.id)
    client, path = client_of(database), f"/sensors/{street.id}/air"
    assert "and there are 1." in (page := words(client.get(path))) and "heard nothing" not in page
    assert "heard nothing in this span" in words(client.get(path + "?until=2023-05-01"))


def test_a_simulated_link_is_reported_by_the_command_and_the_page(database, tmp_path, capsys):
    laeq, no2, _ = simulated_pair(3, 30, link=2, missing=0)
    monday, street = at("2024-01-01 00:00"), Street(database)
    street.hear([(monday + 3600 * hour, round(level)) for hour, level in enumerate(laeq)])
    ends = np.datetime64("2024-01-01T01:00") + np.arange(len(no2)) * np.timedelta64(1, "h")
    (file := tmp_path / "air.csv").write_text("time,NO2\n" + "\n".join(map("{},{:.1f}".format, ends, no2)))
    data = ["--data", str(database.folder)]
    assert (
        run(
            [
                "air",
                "import",
                str(tmp_path / "none.csv"),
                str(file),
                "--sensor",
                "street",
                "--zone",
                "UTC",
                *data,
            ]
        )
        == 1
    )
    assert "720 new" in capsys.readouterr().out
    assert run(["air", "compare", "street", "--json", *data]) == 0
    found = json.loads(capsys.readouterr().out)
    assert found["laeq_r_low"] > 0.3 and found["share_r"] is None and found["days"] == 16
    assert found["error_with"] < found["error_without"]
    assert "Over 16 held-out days" in words(client_of(database).get(f"/sensors/{street.id}/air"))


@pytest.mark.slow
def test_published_files_are_read_whole(database, recordings):
    if not (files := sorted(recordings.glob("air/*.csv"))):
        pytest.skip("needs the published air readings in STAPES_DATA")
    street = Street(database, zone="Europe/London")
    for file in files:
        (stored,) = import_file(database, file.read_bytes(), file.name, street.id, "UTC")
        lines = len(file.read_text().splitlines()) - 1
        assert stored.new + stored.missing == lines * len(stored.quantities)
        assert stored.stamps == ("instant" if "sensor" in file.name else "end")
    with pytest.raises(SettingError, match="no summer time"):  # The council's file is in GMT all year.
        import_file(database, files[-1].read_bytes(), "", street.id, "Europe/London")
