import fcntl
import os
import sqlite3
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from subprocess import PIPE, Popen

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy import insert, select, text

from stapes.errors import SettingError
from stapes.server.db import schema
from stapes.server.db.database import Database
from stapes.server.errors import ServerError


def test_the_migrations_give_the_schema(each_database):
    with each_database.read() as connection:
        context = MigrationContext.configure(connection)
        assert context.get_current_revision() == schema.REVISION
        assert compare_metadata(context, schema.metadata) == []


def test_a_failed_transaction_leaves_nothing(each_database):
    with pytest.raises(ZeroDivisionError), each_database.write() as connection:
        connection.execute(insert(schema.facts).values(name="half", value="done"))
        raise ZeroDivisionError
    with each_database.read() as connection:
        assert connection.scalars(select(schema.facts.c.name)).all() == ["identity"]


def test_only_its_owner_can_read_the_data(database):
    assert database.identity
    assert {path.stat().st_mode & 0o077 for path in [database.folder, *database.folder.iterdir()]} == {0}


def test_a_database_of_a_later_release_is_refused(database):
    with database.write() as connection:
        connection.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(ServerError, match="later release"):
        Database.open(database.folder)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["sqlite", "postgresql"])
def test_processes_that_start_together_share_one_schema(request, tmp_path, kind):
    url = request.getfixturevalue("postgres").new_database() if kind == "postgresql" else ""
    script = (
        "import pathlib, sys, alembic.command; from stapes.server.db.database import Database;"
        "print(); input();"
        "print(Database.open(pathlib.Path(sys.argv[1]), sys.argv[2]).identity)"
    )
    command = [sys.executable, "-u", "-c", script, tmp_path / "data", url]
    first, second = processes = [Popen(command, stdin=PIPE, stdout=PIPE, bufsize=0) for _ in range(2)]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        process.stdin.write(b"go\n")
    assert first.communicate()[0] == second.communicate()[0] != b""


@pytest.mark.slow
def test_a_new_sqlite_file_waits_for_another_process_that_is_setting_it_up(tmp_path):
    """The switch to a write-ahead log fails at once on a locked file, whatever the timeout."""
    folder, other = os.open(tmp_path, os.O_RDONLY), sqlite3.connect(tmp_path / "stapes.db")
    fcntl.flock(folder, fcntl.LOCK_EX)
    other.execute("BEGIN IMMEDIATE")
    with ThreadPoolExecutor() as pool:
        opening = pool.submit(Database.open, tmp_path)
        wait([opening], timeout=0.5)
        other.close()
        os.close(folder)
    with opening.result() as database:
        assert database.identity


def test_a_folder_that_belongs_to_postgresql_gets_no_sqlite_by_mistake(postgres, tmp_path):
    Database.open(tmp_path, postgres.new_database()).close()
    with pytest.raises(SettingError, match="give --database"):
        Database.open(tmp_path)


def test_an_unreachable_database_is_named_without_its_password(tmp_path):
    with pytest.raises(ServerError, match="cannot open the database") as caught:
        Database.open(tmp_path, f"postgresql://me:hunter2@/name?host={tmp_path}")
    assert "hunter2" not in str(caught.value)


def test_a_mistyped_folder_is_not_made_for_an_action(tmp_path):
    with pytest.raises(SettingError, match="no Stapes server's data"):
        Database.open(tmp_path / "typo", create=False)
    assert not (tmp_path / "typo").exists()


@given(st.integers(0, 2**64 - 1))
def test_every_stream_fits_a_signed_column(stream):
    assert -(2**63) <= schema.signed(stream) < 2**63
    assert schema.unsigned(schema.signed(stream)) == stream
