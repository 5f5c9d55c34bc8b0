"""Sets of rows are read and written as SQLAlchemy would do it row by row, on both databases."""

import numpy as np
import pytest
from sqlalchemy import select
from sqlalchemy.exc import IntegrityError
from support.serving import Machine, rows

from stapes.server.db import schema
from stapes.server.db.prepared import Prepared
from stapes.server.db.sets import among, insert_all, insert_new, update_all
from stapes.server.db.verdicts import ClipVerdict
from stapes.tasks.monitor import Severity


def test_rows_are_chosen_by_a_list_of_ids(each_database):
    ids = [Machine(each_database, name).id for name in "abc"]
    own = schema.sensors.c.id
    query = Prepared(lambda dialect: select(own).where(among(dialect, own)).order_by(own))
    with each_database.read() as connection:
        assert query.all(connection, {"ids": [ids[2], 1 << 62, ids[0]]}) == [(ids[0],), (ids[2],)]
        assert query.all(connection, {"ids": []}) == []


@pytest.mark.parametrize(
    "columns",
    [
        {"detail": ['100% "a", {b} ?1 \\', "NULL"], "label": [ClipVerdict.HEARD, None], "interval": [0, 1.5]},
        {"severity": [Severity.DANGER, Severity.NONE], "triggered": [False, True], "vanes": [0, 1 << 30]},
        {"rescoring": [{"a": "é'"}, None], "score": [np.float64(0.1), 1e-300], "level": [None, -np.inf]},
        {"triggered": [True, True], "rpm": [1.0, 1.0]},
        {"triggered": [False, False], "rpm": [0, 0], "teeth": [0, 0], "site": [None, None], "line": ["", ""]},
    ],
)
def test_each_row_gets_its_own_values(each_database, columns):
    first, untouched, second = (Machine(each_database, name, site="here", rpm=600) for name in "abc")
    with each_database.write() as connection:
        assert update_all(connection, schema.sensors, {**columns, "id": [first.id, second.id]}) == 2
        assert update_all(connection, schema.sensors, {"id": [], "site": []}) == 0
    stored = rows(each_database, schema.sensors)
    by_id = {row.id: row for row in stored}
    assert {name: [getattr(by_id[each.id], name) for each in (first, second)] for name in columns} == columns
    assert (by_id[untouched.id].site, by_id[untouched.id].rpm) == ("here", 600)


def test_rows_are_inserted_together_or_not_at_all(each_database):
    a, b = (Machine(each_database, name).id for name in "ab")
    with each_database.write() as connection:
        assert insert_all(connection, schema.monitors, {}) == 0
        assert insert_all(connection, schema.monitors, {"sensor_id": [a], "state": [b"\0\\\xff"]}) == 1
    both = {"sensor_id": [b, a], "state": [b"", b"other"]}
    with pytest.raises(IntegrityError), each_database.write() as connection:
        insert_all(connection, schema.monitors, both)
    with each_database.write() as connection:
        assert insert_all(connection, schema.monitors, both, "ON CONFLICT DO NOTHING") == 1
    assert sorted(rows(each_database, schema.monitors)) == [(a, b"\0\\\xff"), (b, b"")]


def test_new_rows_are_counted_by_their_first_column(each_database):
    a, b, c = (Machine(each_database, name).id for name in "abc")

    def counts(sensor_ids, words):
        columns = {"sensor_id": sensor_ids, "word": words, "stream": words, "bits": words}
        with each_database.write() as connection:
            return +insert_new(connection, schema.deleted_clips, columns)

    assert counts([], []) == {}
    assert counts([a, b], [0, 0]) == {a: 1, b: 1}
    assert counts([a, a, b, c, a, a], [0, 1, 0, 0, 2, 2]) == {a: 2, c: 1}


def test_rows_are_chosen_by_a_list_of_texts(each_database):
    names = ['"a", {b} \\ é', "NULL", "12"]
    ids = [Machine(each_database, name).id for name in (*names, "other")]
    own, name = schema.sensors.c["id", "name"]
    query = Prepared(lambda dialect: select(own).where(among(dialect, name)).order_by(own))
    with each_database.read() as connection:
        assert [row.id for row in query.all(connection, {"ids": names})] == ids[:3]
