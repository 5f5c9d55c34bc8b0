import pytest
from support.viewing import client_of


@pytest.fixture
def client(database):
    return client_of(database)
