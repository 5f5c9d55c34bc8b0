"""The lives and stories of `stapes bench lives`, through a real `stapes serve`.

    python benchmarks/server_lives.py DATA [--rpm RPM --bearing BALLS,BALL_MM,PITCH_MM[,DEGREES]]

Each case is a sensor with default settings, whose packets are posted over HTTP, 20 at a time. The outcomes
are read from the export's `severity` and `diagnosis`. The exit status is 1 if they differ, for any clip,
from what the bench's monitor says.
"""

import argparse
import csv
import os
import socket
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx

from stapes.codecs.container import Record, to_bytes
from stapes.codecs.registry import make_codec, packet_class
from stapes.lab.lives.cases import Case, cases
from stapes.lab.lives.measures import Outcome, summary
from stapes.server.access.tokens import add_token
from stapes.server.db.database import Database
from stapes.tasks.diagnose import Machine
from stapes.tasks.monitor import Clip, Monitor

BATCH = 20
BEGAN = 1_600_000_000


def send(client: httpx.Client, case: Case) -> None:
    machine = case.machine
    settings = {"rpm": machine.rpm, "bearing": machine.bearing and str(machine.bearing)} if machine else {}
    added = client.post("/api/v1/sensors", json={"name": case.name, **settings}).raise_for_status()
    kind = packet_class(case.packets[0])
    records = [
        Record(packet, 1, at, BEGAN + at * case.every, 0, kind.seconds(kind.body(packet)))
        for at, packet in enumerate(case.packets)
    ]
    own = {"Authorization": f"Bearer {added.json()['token']}"}
    for at in range(0, len(records), BATCH):
        client.post("/v1/packets", content=to_bytes(records[at : at + BATCH]), headers=own).raise_for_status()


def exported(client: httpx.Client, case: Case) -> list[tuple[str, str | None]]:
    export = client.get("/api/v1/export.csv", params={"sensor": case.name}).raise_for_status()
    return [(row["severity"], row["diagnosis"] or None) for row in csv.DictReader(export.text.splitlines())]


def without_server(case: Case) -> list[tuple[str, str | None]]:
    clips = [Clip(packet, at * case.every) for at, packet in enumerate(case.packets)]
    return [(each.severity, each.diagnosis) for each in Monitor(machine=case.machine).feed(clips)]


def measure(client: httpx.Client, played: list[Case]) -> int:
    """Gives the number of clips that differ."""
    for case in played:
        send(client, case)
    while client.get("/api/v1/status").json()["pending_clips"]:
        time.sleep(0.5)
    outcomes, differing = [], 0
    for case in played:
        said = exported(client, case)
        differing += sum(one != other for one, other in zip(said, without_server(case), strict=True))
        outcomes.append(Outcome.of(case, [severity for severity, _ in said], [part for _, part in said]))
        if case.kind == "life":
            print(outcomes[-1])
    print(summary(outcomes))
    print(f"{differing:,} of {sum(len(case.packets) for case in played):,} clips differ from the bench's")
    return differing


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--rpm", type=float)
    parser.add_argument("--bearing")
    options = parser.parse_args()
    machine = Machine.from_options(options.rpm, options.bearing)
    played = list(cases(options.data, make_codec("digest:51"), machine))
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    with TemporaryDirectory() as folder:
        with Database.open(Path(folder)) as database, database.write() as connection:
            admin = {"Authorization": f"Bearer {add_token(connection, 'benchmark', 'admin')}"}
        command = [sys.executable, "-m", "stapes", "serve", "--data", folder, "--port", str(port)]
        plain = {name: value for name, value in os.environ.items() if not name.startswith("STAPES_")}
        patient = httpx.HTTPTransport(retries=10)  # Until the server listens.
        with (
            subprocess.Popen(command, stdout=subprocess.DEVNULL, env=plain) as server,
            httpx.Client(
                base_url=f"http://127.0.0.1:{port}", headers=admin, timeout=120, transport=patient
            ) as client,
        ):
            try:
                return int(measure(client, played) > 0)
            finally:
                server.terminate()


if __name__ == "__main__":
    sys.exit(main())
