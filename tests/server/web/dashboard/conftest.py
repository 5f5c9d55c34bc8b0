import pytest
from support.viewing import client_of

from stapes.server.access import users


@pytest.fixture(autouse=True)
def quick_hashing(monkeypatch):
    monkeypatch.setattr(users, "_SCRYPT", (16, 8, 1))


@pytest.fixture
def client(database):
    return client_of(database)
