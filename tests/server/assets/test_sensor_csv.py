import csv
import io
import random
import re
from base64 import b64decode

import pytest
from support.serving import Machine, rows
from support.viewing import client_of, form_of, logged_in, names, problem, words

from stapes.cli.main import run
from stapes.errors import StapesError
from stapes.server.access.tokens import token_caller
from stapes.server.assets.sensor_csv import EXAMPLE, MAX_ROWS, SheetError, add_sensors
from stapes.server.db import schema

GERMAN = (
    "\ufeffMachines;;;;\r\n;;;;\r\nName ;Group;Speed (rpm);Bearing;Owner\r\n"
    "Kühlpumpe 1;Pumpen;1.470,5;9,7.94,39.04;Ute\r\n;;;;\r\n=Lüfter;;2,950;;\r\n"
)


def test_a_sheet_with_a_title_semicolons_and_local_numbers_is_read(database):
    _, unused = add_sensors(database, GERMAN.encode(), "plant.csv")
    assert [(row.name, row.group_name, row.rpm, row.bearing) for row in rows(database, schema.sensors)] == [
        ("Kühlpumpe 1", "Pumpen", 1470.5, "9,7.94,39.04"),
        ("=Lüfter", None, 2950, None),
    ]
    assert unused == ["Owner"]


def test_every_bad_line_is_named_and_nothing_is_added(each_database):
    Machine(each_database, "old")
    sheet = (
        "name,rpm,dev_eui\ngood,,\nold,,\nGood,,\nfast,quick,\n,1470,\nx,,7.05E+15\ny,24.000,\nz,1,,more\n"
        "Total,5400,\n"
    )
    with pytest.raises(SheetError) as refusal:
        add_sensors(each_database, sheet.encode(), "plant.csv")
    causes = [
        "already",
        "line 2 too",
        "a number",
        "missing",
        "as text",
        "ambiguous",
        "more cells",
        "this row",
    ]
    for line, (text, cause) in enumerate(zip(refusal.value.problems, causes, strict=True), 3):
        assert text.startswith(f"line {line}: ") and cause in text
    assert [len(rows(each_database, table)) for table in (schema.sensors, schema.tokens)] == [1, 1]


@pytest.mark.slow
def test_the_page_gives_tokens_that_work_also_after_a_double_click(database):
    client = logged_in(database)
    fields = form_of(client.get("/add/many"), "/add/many")
    del fields["sheet"]
    refused = client.post("/add/many", data=fields, files={"sheet": b"name,rpm\npump,fast"})
    assert "Line 2: rpm is a number" in problem(refused)
    first, second = (client.post("/add/many", data=fields, files={"sheet": GERMAN.encode()}) for _ in "ab")
    assert first.text == second.text and "not used: Owner" in words(first)
    table = b64decode(re.search('base64,([^"]*)', first.text)[1]).decode("utf-8-sig")
    tokens = {row["name"]: row["token"] for row in csv.DictReader(io.StringIO(table))}
    with database.read() as connection:
        assert token_caller(connection, tokens["'=Lüfter"]).sensor_id == 2


def test_the_command_prints_tokens_and_the_fleet_is_filtered(database, client, tmp_path, capsys):
    (file := tmp_path / "plant.csv").write_text(EXAMPLE + "Fan,Lüfter,North plant,Line 3\n", encoding="utf-8")
    assert run(["sensor", "import", str(file), "--data", str(database.folder)]) == 0
    assert capsys.readouterr().out.count(",stp_") == 3
    assert names(client.get("/?group=LÜFTER")) == ["Fan"]
    assert names(client.get("/?site=north+plant&line=Line+2&q=2&model=")) == ["Cooling pump 2"]
    assert [each["line"] for each in client.get("/api/v1/sensors?model=cp-40").json()] == ["Line 2"] * 2
    assert names(client.get("/groups")) == ["Cooling pumps", "Lüfter"] and not names(client.get("/?site=x"))
    assert run(["sensor", "set", "Fan", "--clear", "group", "--data", str(database.folder)]) == 0
    assert run(["sensor", "list", "--group", "lüfter", "--data", str(database.folder)]) == 0
    assert not capsys.readouterr().out


def test_the_api_adds_a_list_for_an_admin_and_within_limits(database, client):
    assert client_of(database, "read").post("/api/v1/sensor-lists", content=EXAMPLE).status_code == 403
    assert len(client.post("/api/v1/sensor-lists", content=EXAMPLE).json()["sensors"]) == 2
    long = "name\n" + "".join(f"pump {number}\n" for number in range(MAX_ROWS + 1))
    assert client.post("/api/v1/sensor-lists", content=long).status_code == 413


def test_a_damaged_sheet_is_added_or_refused_clearly(database):
    chance, refused = random.Random(0), 0
    for turn in range(150):
        data = bytearray(EXAMPLE.replace("Cooling pump ", f"p{turn} ").replace("1234", f"{turn:04}").encode())
        for _ in range(3):
            data[chance.randrange(len(data))] = chance.choice(b'",;\n\r\x00\xff-.e9 ')
        before = len(rows(database, schema.sensors))
        try:
            added, _ = add_sensors(database, bytes(data), "plant.csv")
        except StapesError:
            added, refused = [], refused + 1
        assert len(rows(database, schema.sensors)) == before + len(added)
    assert 0 < refused < 150


@pytest.mark.parametrize("row", ["pu\x1bmp,a", "pump,a\x1b"])
def test_an_invisible_character_is_named(database, row):
    with pytest.raises(SheetError, match=r"line 2: .* holds U\+001B"):
        add_sensors(database, f"name,group\n{row}".encode(), "plant.csv")
