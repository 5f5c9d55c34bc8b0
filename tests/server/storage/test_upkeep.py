import pytest
from sqlalchemy.exc import OperationalError

from stapes.server.storage.upkeep import Upkeep


def test_a_step_that_fails_stops_neither_the_next_nor_the_process(caplog):
    times = []
    Upkeep(lambda _: 1 / 0, times.append).take_turn()
    assert len(times) == 1 and "ZeroDivisionError" in caplog.text


def test_the_caller_learns_that_the_database_is_away():
    def step(_):
        raise OperationalError("", None, Exception())

    with pytest.raises(OperationalError):
        Upkeep(step).take_turn()
