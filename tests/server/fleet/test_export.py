import csv
import io

import pytest
from support.serving import Machine, healthy
from support.viewing import NOON, alarming, client_of, street

from stapes.cli.main import run
from stapes.errors import StapesError
from stapes.server.fleet import export


def table(content):
    return list(csv.DictReader(io.StringIO(content.decode(), newline="")))


def exported(database, *filters, **more):
    return table(b"".join(export.csv_of(database, *filters, **more)))


def test_every_clip_is_one_row_with_what_was_found(each_database, monkeypatch):
    monkeypatch.setattr(export, "_ROWS_AT_ONCE", 4)
    pump = alarming(each_database, began=NOON)
    for _ in range(6):
        pump.send(healthy(0, 1), began=NOON + 900, score=False)
    assert [row["verdict"] for row in exported(each_database)[-6:]] == ["pending"] * 6
    road = street(each_database, calibration=120)
    found = exported(each_database)
    assert [int(row["clip"]) for row in found] == [clip.id for clip in pump.clips + road.clips]
    flagged, siren = found[31], found[38]
    assert (flagged["verdict"], flagged["alarm"], flagged["level_unit"]) == ("anomaly", "1", "dBFS")
    assert float(flagged["score"]) == pytest.approx(pump.clips[31].score, abs=1e-4)
    assert (siren["time"], siren["label"], siren["pollution"]) == (
        "2023-11-15T12:00:00.000Z",
        "siren",
        "related",
    )
    assert float(siren["level"]) == pytest.approx(road.clips[0].level + 120, abs=0.01)


def test_names_and_labels_stay_text_in_a_spreadsheet_and_levels_stay_numbers(database):
    street(database, '=HYPERLINK("x", "Süd")', labels=("@SUM(1)", "-2+3"), quiet=1)
    first, second = exported(database)
    assert (first["sensor"], first["label"], second["label"]) == (
        '\'=HYPERLINK("x", "Süd")',
        "'@SUM(1)",
        "'-2+3",
    )
    assert float(first["level"]) < 0


def test_filters_take_days_times_offsets_and_unix_seconds(database):
    for name in ("a", "b"):
        Machine(database, name).send(healthy(0, 3), began=NOON, score=False)
    counts = {
        ("2023-11-15", "2023-11-15"): 3,
        (" 2023-11-16 ", ""): 0,
        ("2023-11-15 12:00:02", ""): 2,
        ("", "2023-11-15T13:00:02+01:00"): 1,
        ("2023-11-15t12:00:04.000z", ""): 1,
        (str(NOON + 1), str(NOON + 3)): 1,
    }
    assert {span: len(exported(database, ["b"], *span)) for span in counts} == counts


@pytest.mark.parametrize(
    ("filters", "cause"),
    [
        ({"names": ["fan"]}, "no sensor is called fan"),
        ({"since": "03/04/2026"}, "not a time"),
        ({"until": "2026"}, "not a time"),
        ({"until": "9999-12-31T25"}, "not a time"),
        ({"since": "2026-03-02", "until": "2026-03-01"}, "ends before"),
    ],
)
def test_a_wrong_filter_is_refused_before_anything_is_written(database, filters, cause):
    with pytest.raises(StapesError, match=cause):
        export.csv_of(database, **filters)


def test_the_command_the_api_and_the_page_give_the_same_rows(database, tmp_path, capsysbinary):
    Machine(database, "Ölpumpe").send(healthy(0, 3), began=NOON)
    client, data = client_of(database, "read"), ["export", "--data", str(database.folder)]
    assert run(data) == 0
    printed = capsysbinary.readouterr().out
    assert len(table(printed)) == 3 and printed == client.get("/api/v1/export.csv").content
    assert client.get("/export.csv?sensor=&since=&until=").content == b"\xef\xbb\xbf" + printed

    file = tmp_path / "clips.csv"
    assert [run([*data, "-o", str(file)]) for _ in range(2)] == [0, 0] and file.read_bytes() == printed
    file.write_text("someone's notes")
    assert run([*data, "-o", str(file)]) == 2 and file.read_text() == "someone's notes"


def test_a_wrong_folder_is_not_made_into_a_server(tmp_path, capsys):
    assert run(["export", "--data", str(tmp_path / "typo")]) == 2
    assert "no Stapes server's data" in capsys.readouterr().err and not (tmp_path / "typo").exists()
