import shutil

import pytest
from fastapi.testclient import TestClient
from sqlalchemy import inspect, update
from support.serving import Machine, Server, faulty, healthy, minutely, pack_all, rows
from support.streets import Street, at
from support.viewing import logged_in

from stapes.cli.main import run
from stapes.server.admin import manage
from stapes.server.db import schema
from stapes.server.db.database import Database
from stapes.server.storage import move as move_module
from stapes.server.web.app import create_app


def move(folder, url):
    return run(["storage", "move", "--data", str(folder), "--to", url])


def everything(database):
    return {name: sorted(rows(database, table), key=repr) for name, table in schema.metadata.tables.items()}


def is_empty(folder, url):
    with Database.unopened(folder, url) as target:
        return not inspect(target.engine).get_table_names()


def test_all_moves_and_goes_on_working(database, postgres, capsys):
    pump, folder, url = Machine(database, "pümp 1"), database.folder, postgres.new_database()
    pump.play(healthy(0, 60) + faulty(12))
    Street(database).hear([(at("2026-03-01T10:00"), 60)])
    removed = Machine(database, "removed").id
    manage.remove_sensor(database, removed)
    pack_all(database)
    cookies, before = logged_in(database).cookies, everything(database)
    database.close()
    file = (folder / "stapes.db").read_bytes()

    assert move(folder, url) == 0 and "2 sensors and 73 clips" in capsys.readouterr().out
    assert (folder / "stapes.db").read_bytes() == file
    assert run(["sensor", "list", "--data", str(folder)]) == 2 and "--database" in capsys.readouterr().err
    with Database.open(folder, url) as moved:
        assert everything(moved) == before and before["clip_blocks"]
        assert Machine(moved, "new").id == removed + 1
        client = TestClient(create_app(moved), cookies=cookies)
        assert client.get("/api/v1/alarms").json()[0]["sensor_id"] == pump.id

        reply = client.post(
            "/v1/packets", content=minutely(faulty(2), 71), headers={"Authorization": f"Bearer {pump.token}"}
        )
        assert reply.json()["stored"] == 1


def test_the_released_database_moves_and_is_not_upgraded(recordings, postgres, tmp_path):
    released, url = recordings / "released" / "abdf60f" / "stapes.db", postgres.new_database()
    for name in ("moved", "upgraded"):
        (tmp_path / name).mkdir()
        shutil.copyfile(released, tmp_path / name / "stapes.db")
    assert move(tmp_path / "moved", url) == 0
    assert (tmp_path / "moved" / "stapes.db").read_bytes() == released.read_bytes()
    with Database.open(tmp_path / "moved", url) as moved, Database.open(tmp_path / "upgraded") as upgraded:
        assert everything(moved) == everything(upgraded) and rows(moved, schema.clips)


def test_a_running_server_and_a_used_target_are_refused(postgres, tmp_path, capsys):
    folder, url = tmp_path / "data", postgres.new_database()
    with Server(folder):
        assert move(folder, url) == 1 and "stop it first" in capsys.readouterr().err
    assert is_empty(folder, url)
    Database.open(tmp_path / "other", url).close()
    assert move(folder, url) == 1 and "already has tables" in capsys.readouterr().err
    assert move(tmp_path / "none", url) == move(folder, "sqlite:///x") == 2
    Database.open(folder).close()


@pytest.mark.parametrize("step", ["Copying clips", "Checking clips"])
def test_an_interrupt_leaves_the_target_empty(database, postgres, monkeypatch, step):
    def interrupted(found, description, _):
        for row in found:
            yield row
            if description == step:
                raise KeyboardInterrupt

    Machine(database).send(healthy(0, 3), score=False)
    database.close()
    monkeypatch.setattr(move_module, "track", interrupted)
    url = postgres.new_database()
    assert move(database.folder, url) == 130 and is_empty(database.folder, url)


@pytest.mark.parametrize("fault", ["refused", "changed"])
def test_a_failure_leaves_the_target_empty(database, postgres, monkeypatch, capsys, fault):
    Machine(database).play(healthy(0, 3))
    if fault == "refused":
        with database.write() as connection:
            connection.execute(update(schema.clips).values(reason="\0"))
    else:
        damaged = lambda found, step, _: (row[:-1] if step == "Checking clips" else row for row in found)  # noqa: E731
        monkeypatch.setattr(move_module, "track", damaged)
    database.close()
    url = postgres.new_database()
    assert move(database.folder, url) == 1 and "nothing was moved" in capsys.readouterr().err
    assert is_empty(database.folder, url) and not (database.folder / "database.txt").exists()
