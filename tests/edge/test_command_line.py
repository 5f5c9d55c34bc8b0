import os
import signal
import subprocess
import sys

import pytest
from support.brokers import wait_until

from stapes.cli.main import run

TOKEN = "stp_0123456789ab_" + "0123456789" * 4


@pytest.mark.slow
def test_a_service_set_up_by_its_environment_stops_cleanly_on_sigterm(server, record, folder, tmp_path):
    record("1.wav")
    settings = {"STAPES_SOURCE": str(folder), "STAPES_TO": server.url, "STAPES_TOKEN": server.token.text}
    command = [sys.executable, "-X", "importtime", "-m", "stapes", "sense", "--settle", "0"]
    with (tmp_path / "log").open("w") as log:
        sensor = subprocess.Popen(
            command, env=os.environ | settings | {"XDG_STATE_HOME": str(tmp_path)}, stderr=log
        )
    try:
        wait_until(lambda: server.records)
        sensor.send_signal(signal.SIGTERM)
        assert sensor.wait(120) == 0
    finally:
        sensor.kill()
    said = (tmp_path / "log").read_text()
    assert "0 ever dropped" in said and "Traceback" not in said and server.token.text not in said
    assert not any(extra in said for extra in ["torch", "onnxruntime", "fastapi", "sqlalchemy", "matplotlib"])
    assert list(tmp_path.glob("stapes/*/outbox.sqlite"))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "either --to"),
        ("--to URL", "STAPES_TOKEN"),
        ("--to URL --token abc", "begins with stp_"),
        ("--to URL --token-file missing", "cannot read it"),
        (f"--to 127.0.0.1 --token {TOKEN}", "begins with http://"),
        (f"--to URL --token {TOKEN} --replay raw", "mel or opus"),
        (f"--to URL --token {TOKEN} --ca missing", "https://"),
        (f"--to URL --token {TOKEN} --batch 0", "--batch must be"),
        (f"--to URL --token {TOKEN} --loud 70", "below 0"),
        (f"--to URL --token {TOKEN} --rise nan", "above the background"),
        (f"--to URL --token {TOKEN} --codec raw --outbox-size 1MB", "--outbox-size must be above"),
        (f"--to URL --token {TOKEN} --codec fcm", "--weights"),
        ("--command true --replay mel", "a way back"),
    ],
)
def test_a_wrong_call_is_explained_before_anything_starts(server, folder, tmp_path, capsys, arguments, cause):
    words = [server.url if word == "URL" else word for word in arguments.split()]
    assert run(["sense", str(folder), "--once", "--outbox", str(tmp_path / "outbox"), *words]) == 2
    assert cause in capsys.readouterr().err
    assert not (tmp_path / "outbox").exists() and not server.requests
