"""Rows of `facts` that hold JSON."""

import json
from typing import Any

from sqlalchemy import Connection, select

from stapes.server.db.database import upsert
from stapes.server.db.schema import facts


def read_fact(connection: Connection, name: str, lock: bool = False) -> Any:
    """None if there is none."""
    query = select(facts.c.value).where(facts.c.name == name)
    return json.loads(connection.scalar(query.with_for_update() if lock else query) or "null")


def write_fact(connection: Connection, name: str, value: object) -> None:
    row = {"value": json.dumps(value)}
    writing = upsert(connection, facts).values(name=name, **row)
    connection.execute(writing.on_conflict_do_update(index_elements=["name"], set_=row))
