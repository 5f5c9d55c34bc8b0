"""A prepared statement does what SQLAlchemy's own execution does, on both databases."""

import pytest
from sqlalchemy import bindparam, select, update
from sqlalchemy.exc import IntegrityError
from support.serving import Machine, healthy

from stapes.server.db import schema
from stapes.server.db.prepared import Prepared
from stapes.tasks.monitor import Severity


@pytest.mark.slow
@pytest.mark.parametrize("table", [schema.sensors, schema.clips, schema.contacts, schema.hours], ids=str)
def test_it_reads_the_same_names_values_and_types(each_database, table):
    Machine(each_database).send(healthy(0, 3))
    query = select(table).order_by(*table.primary_key).limit(2)
    with each_database.read() as connection:
        ours, theirs = Prepared(query).all(connection, {}), connection.execute(query).all()
    assert ours and repr([row._asdict() for row in ours]) == repr([row._asdict() for row in theirs])


def test_it_writes_within_the_transaction_and_raises_the_same_errors(each_database):
    machine = Machine(each_database)
    saving = Prepared(update(schema.sensors).where(schema.sensors.c.id == bindparam("sensor")))
    values = {"severity": Severity.DANGER, "rescoring": {"a": "100% :b ?"}, "triggered": True}
    with each_database.write() as connection:
        assert saving.run(connection, {**values, "sensor": machine.id}, {**values, "sensor": 0}) == 1
    with pytest.raises(IntegrityError), each_database.write() as connection:
        saving.run(connection, {"sensor": machine.id, "triggered": False})
        saving.run(connection, {"sensor": machine.id, "name": None})
    assert {name: getattr(machine.row, name) for name in values} == values
