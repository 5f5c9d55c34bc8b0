import json

import pytest

from stapes.cli.main import run


def planned(capsys, *arguments):
    assert run(["plan", "--json", *arguments]) == 0
    return json.loads(capsys.readouterr().out)


def test_a_lorawan_plan_gives_its_figures_and_ends_with_the_command(capsys):
    plan = planned(capsys, "--region", "eu868", "--dr", "SF7")
    assert (plan["codec"], plan["every"], plan["spacing"]) == ("digest:51", 360, 341)
    assert (round(plan["airtime"], 3), plan["limited_by"]) == (0.118, "fair use")
    assert run(["plan", "--region", "EU868", "--dr", "DR5"]) == 0
    assert capsys.readouterr().out.endswith("--codec digest:51 --clip 10 --every 6m --spacing 341s\n")


@pytest.mark.parametrize(
    ("asked", "rate", "size", "dwell"),
    [
        ("AU915", 2, 11, 0.4),
        ("AU915 --dr 0", 0, 51, None),
        ("AU915 --dr SF10", 2, 11, 0.4),
        ("AU915 --dr SF10 --no-dwell-time", 2, 51, None),
        ("AS923 --dr SF11", 1, 51, None),
        ("CN470", 1, 23, 1),
        ("CN470 --dr 0", 0, 51, None),
        ("EU433 --no-dwell-time", 0, 51, None),
    ],
)
def test_the_dwell_time_holds_unless_the_network_has_lifted_it(capsys, asked, rate, size, dwell):
    plan = planned(capsys, "--region", *asked.split())
    assert (plan["data_rate"], plan["bytes"], plan["dwell_limit"]) == (rate, size, dwell)


def test_an_allowance_gives_one_plan_however_it_is_typed(capsys):
    plans = [planned(capsys, "--allowance", text) for text in ["4.1 MB", "4100kb", "4,1MB/month"]]
    assert plans[0] == plans[1] == plans[2] and plans[0]["bytes_a_month"] < 4_100_000


@pytest.mark.parametrize("asked", ["--region US915", "--region EU868 --dr 5 --bitrate 100 --no-fair-use"])
def test_sense_takes_the_options_that_a_plan_gives(capsys, tmp_path, asked):
    options = [*planned(capsys, *asked.split())["options"], "--command", "true"]
    assert run(["sense", str(tmp_path), "--once", "--outbox", str(tmp_path / "outbox"), *options]) == 0


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "either --region"),
        ("--region EU868 --allowance 5MB", "either --region"),
        ("--region Mars", "there are EU868, US915"),
        ("--region US915 --dr SF12", "dwell time"),
        ("--region US915 --no-dwell-time", "can lift"),
        ("--region US915 --dr 0 --bytes 51", "holds 11"),
        ("--region EU868 --codec opus", "--packet-bytes"),
        ("--region EU868 --every 1s", "the clip's length"),
        ("--allowance 5", "with its unit"),
        ("--allowance 0", "gives 0 B a day"),
        ("--allowance 1MB --every 1m", "needs 111 kB"),
    ],
)
def test_what_cannot_be_planned_is_explained(capsys, arguments, cause):
    assert run(["plan", *arguments.split()]) == 2
    assert cause in capsys.readouterr().err
