import io
import json
import socket
import subprocess
import sys

import pytest
from support.serving import Server, batch, faulty, healthy, minutely

import stapes
from stapes.cli.main import run
from stapes.cli.server import data_folders
from stapes.codecs.container import read_records
from stapes.server.access import users
from stapes.server.access.tokens import token_caller
from stapes.server.db.database import Database
from stapes.server.errors import UnknownCallerError
from stapes.server.ingest import store
from stapes.server.scoring.scheduler import Scorer


@pytest.fixture
def call(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def call(line, status=0):
        code, printed = run(line.split()), capsys.readouterr()
        assert code == status, printed.err
        return printed.err if status else printed.out

    return call


def test_adding_a_sensor_says_whether_it_will_raise_alarms(tmp_path, capsys):
    for name, options, plan in (
        ("Main St", [], "stapes sensor set 'Main St' --task classify"),
        ("park", ["--task", "classify"], "--codec tags"),
    ):
        assert run(["sensor", "add", name, "--data", str(tmp_path), *options]) == 0
        printed = capsys.readouterr()
        assert plan in printed.err and len(printed.out.split()) == 1


@pytest.mark.slow
def test_a_sensor_is_looked_after_from_the_command_line(call, tmp_path):
    token = call("sensor add pump --baseline-clips 20").splitlines()[-1]
    with Database.open(tmp_path / "stapes-data") as database:
        with database.read() as connection:
            sensor_id = token_caller(connection, token).sensor_id
        store.take_packets(database, sensor_id, minutely(healthy(0, 20) + faulty(10)))
        Scorer(database).drain()
    assert call("sensor list").startswith("pump: alarm (")
    call("sensor packets pump --healthy -o healthy.stapes")
    assert [record.packet for record in read_records((tmp_path / "healthy.stapes").read_bytes())] == healthy(
        0, 20
    )
    call("learn healthy.stapes -o pump.model")
    call("sensor acknowledge pump")
    shown = call("sensor normal pump --dry-run")
    assert "2 kHz" in shown and "look again" in call("sensor normal pump --situation 0", 1)
    call("sensor normal pump --situation 1")
    mark = json.loads(call("sensor marks pump --json"))
    assert mark["text"] in shown
    call(f"sensor unmark pump {mark['id']}")
    assert call("sensor marks pump") == "" and "no mark" in call(f"sensor unmark pump {mark['id']}", 1)
    assert "give the rpm" in call("sensor set pump --vanes 6", 2)
    call("sensor set pump --rpm 1470 --bearing 9,7.94,39.04 --vanes 6")
    assert json.loads(call("sensor list --json"))["bearing"] == "9,7.94,39.04"
    call("sensor set pump --clear rpm")
    assert json.loads(call("sensor list --json"))["vanes"] is None
    for action in (
        "attach pump pump.model",
        "rescore pump",
        "relearn pump",
    ):
        call(f"sensor {action}")
    assert "no open alarm" in call("sensor acknowledge pump", 1)
    call("sensor set pump --rename =fan --calibration -3.5")
    listed = json.loads(call("sensor list --json"))
    assert (listed["name"], listed["calibration"], listed["state"]) == ("=fan", -3.5, "learning")
    assert "'=fan" in call("sensor list --csv")
    assert call("sensor token =fan").strip() != token
    assert "--yes" in call("sensor remove =fan", 2)
    call("sensor remove =fan --yes")
    assert call("sensor list") == ""


def test_a_sensor_is_not_added_by_half(call, tmp_path):
    stapes.learn(healthy(0, 9)).save(tmp_path / "pump.model")
    assert "would not use" in call("sensor add pump --model pump.model --task classify", 1)
    call("sensor add pump --model pump.model")
    assert "already" in call("sensor add pump", 1)
    assert "no sensor is called fan" in call("sensor relearn fan", 1)


@pytest.mark.slow
def test_users_and_tokens_are_managed_from_the_command_line(call, tmp_path, monkeypatch):
    call("sensor add pump")
    token = call("access token grafana").strip()
    monkeypatch.setattr("sys.stdin", io.StringIO("correct horse\r\n"))
    call("access user ada --scope read")
    assert [line.split()[-1] for line in call("access list").splitlines()] == ["ada", "pump", "grafana"]
    call(f"access revoke {token.split('_')[1]}")
    with Database.open(tmp_path / "stapes-data") as database, database.read() as connection:
        assert users.log_in(database, "ada", "correct horse", "here")
        with pytest.raises(UnknownCallerError):
            token_caller(connection, token)
    call("access remove ada")
    assert len(call("access list").splitlines()) == 1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--mqtt me:hunter2@127.0.0.1", "mqtt://"),
        ("--webhook hunter2", "http"),
        ("--database mysql://me:hunter2@127.0.0.1/x", "postgresql://"),
        ("--certificate missing.pem", "missing.pem"),
        ("--public-url https://example.org/stapes", "no path"),
    ],
)
def test_a_wrong_option_is_named_and_no_secret_shown(call, options, cause):
    message = call(f"serve --port 0 {options}", 2)
    assert cause in message and "hunter2" not in message


def test_a_port_in_use_is_named(call):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "already in use" in call(f"serve --port {taken.getsockname()[1]}", 1)


def test_an_interval_is_typed_as_the_plan_prints_it(call):
    call("sensor add pump --interval 150m")
    assert json.loads(call("sensor list --json"))["interval"] == 9_000
    call("sensor set pump --interval 0")
    assert json.loads(call("sensor list --json"))["interval"] == 0


def test_a_user_is_added_only_on_purpose_and_the_last_admin_stays(call, monkeypatch):
    def with_password(line, status=0):
        monkeypatch.setattr("sys.stdin", io.StringIO("correct horse\n"))
        return call(f"access user {line}", status)

    monkeypatch.setattr(users, "_SCRYPT", (16, 8, 1))
    call("sensor add pump")
    with_password("admin")
    assert "--scope" in with_password("amdin", 2)
    assert "last admin" in with_password("admin --scope read", 1) and "last admin" in call(
        "access remove admin", 1
    )
    with_password("ada --scope read")
    with_password("Ada")
    assert call("access list").split()[:6] == ["user", "read", "ada", "user", "admin", "admin"]
    with_password("ada --scope admin")
    call("access remove admin")


def test_a_command_in_another_folder_reaches_the_running_server(call, tmp_path, capsys):
    with Server(tmp_path / "plant") as server:
        assert server.post(call("sensor add pump").strip(), batch(healthy(0, 1))).status_code == 200
        assert call("sensor list").startswith("pump") and not (tmp_path / "stapes-data").exists()
        assert "no Stapes server's data" in call("sensor list --data stapes-data", 2)
        with Database.open(tmp_path / "city"), data_folders.serving(tmp_path / "city"):
            assert f"--data {tmp_path / 'city'} or --data {tmp_path / 'plant'}" in call("sensor add fan", 2)
        server.kill()
    assert run(["sensor", "add", "fan"]) == 0
    told = capsys.readouterr().err
    assert (
        f"new server's data in {tmp_path / 'stapes-data'}" in told and f"--data {tmp_path / 'plant'}" in told
    )
    with data_folders.serving(tmp_path / "plant"):
        assert run(["sensor", "list"]) == 0 and "For the server that is running" in capsys.readouterr().err


@pytest.mark.slow
def test_listing_sensors_loads_no_web_framework(tmp_path):
    script = (
        "import sys; from stapes.cli.main import run;"
        "assert not run(['sensor', 'add', 'pump', '--data', 'data']);"
        "assert not run(['sensor', 'list', '--json', '--data', 'data']);"
        "assert 'fastapi' not in sys.modules"
    )
    ended = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    assert '"name": "pump"' in ended.stdout
