import os
import re
import socket
import subprocess
import sys

import httpx
import pytest
from support.brokers import wait_until
from support.serving import Machine, rows
from support.viewing import words

from stapes.cli.main import run
from stapes.errors import SettingError
from stapes.server.db import schema
from stapes.server.db.database import Database
from stapes.server.demo.run import serve_demo
from stapes.server.web.dashboard.rendering import SIMULATED_FILE


@pytest.mark.slow
def test_the_demo_serves_a_live_fleet_in_every_state_and_leaves_nothing_behind(tmp_path):
    log, scratch, real = tmp_path / "log", tmp_path / "tmp", tmp_path / "real"
    scratch.mkdir()
    environment = {
        "TMPDIR": str(scratch),
        "STAPES_SERVER_DATA": str(real),
        "STAPES_DATABASE": "not an address",
    }
    command = [sys.executable, "-m", "stapes", "demo", "--serve", "--port", "0"]
    with log.open("wb") as file:
        demo = subprocess.Popen(command, stdout=file, stderr=file, cwd=tmp_path, env=os.environ | environment)
    try:
        wait_until(lambda: demo.poll() is not None or "Stapes is at" in log.read_text(), "the demo", 600)
        told = re.search(
            r"Log in as (\w+) with the password (\w+).*Stapes is at (\S+)", log.read_text(), re.S
        )
        assert told, log.read_text()
        with httpx.Client(base_url=told[3], timeout=120, trust_env=False, follow_redirects=True) as client:
            said = words(client.post("/login", data={"name": told[1], "password": told[2]}))
            assert "Simulated fleet" in said and re.search(
                r"1 Danger 1 Warning \d Notice 1 No data 1 Stopped 1 Learning", said
            )
            assert "Outer race: " in said and "Passing noise" in words(client.get("/sensors/6"))
            assert "Recovered" in words(client.get("/alarms")) and "5 sensors" in words(client.get("/sounds"))
            assert "Ring road" in (mapped := words(client.get("/map"))) and "1 phone link" in mapped
            wait_until(
                lambda: "to listen to" in words(client.get("/sensors/2")), "a replay from the live pump"
            )
            wait_until(
                lambda: len(client.get("/api/v1/sensors/1/clips?limit=999").json()) > 288, "a new clip"
            )
    finally:
        demo.terminate()
        demo.wait(120)
    assert "Traceback" not in log.read_text()
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["log", "tmp"]


def test_the_demo_refuses_a_real_data_folder(database):
    Machine(database)
    with pytest.raises(SettingError, match="not by the demo"):
        serve_demo(database.folder, 0)
    assert (len(rows(database, schema.sensors)), rows(database, schema.users)) == (1, [])


@pytest.mark.parametrize("options", [["--port", "8001"], ["--data", "x"], ["--serve", "-o", "x.png"]])
def test_an_option_that_would_do_nothing_is_refused(options):
    assert run(["demo", *options]) == 2


@pytest.mark.slow
def test_an_interrupted_demo_starts_over_in_its_folder(tmp_path, monkeypatch):
    def interrupted(database, _):
        Machine(database, "half")
        raise KeyboardInterrupt

    def filled(database, _):
        Machine(database, "whole")
        (database.folder / SIMULATED_FILE).touch()

    monkeypatch.setattr("stapes.server.run.serve", lambda *_, **__: None)
    monkeypatch.setattr("stapes.server.demo.run.fill", interrupted)
    with pytest.raises(KeyboardInterrupt):
        serve_demo(tmp_path / "demo", 0)
    monkeypatch.setattr("stapes.server.demo.run.fill", filled)
    for _ in range(2):
        serve_demo(tmp_path / "demo", 0)
    with Database.open(tmp_path / "demo") as database:
        assert [row.name for row in rows(database, schema.sensors)] == ["whole"]


def test_a_taken_port_is_told_before_anything_else(tmp_path, capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert (
            run(["demo", "--serve", "--data", str(tmp_path / "demo"), "--port", str(taken.getsockname()[1])])
            == 1
        )
    printed = capsys.readouterr()
    assert "already in use" in printed.err and not printed.out and not (tmp_path / "demo").exists()
