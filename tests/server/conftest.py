import pytest
from support.databases import Postgres

from stapes.server.db.database import Database


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture
def database(tmp_path):
    with Database.open(tmp_path / "data") as opened:
        yield opened


@pytest.fixture(params=["sqlite", "postgresql"])
def each_database(request, tmp_path):
    url = request.getfixturevalue("postgres").new_database() if request.param == "postgresql" else None
    with Database.open(tmp_path / "data", url) as opened:
        yield opened
