"""Reading and writing many rows in one statement.

Rows are given by column. SQLite runs the statement for each row, and PostgreSQL gets the columns as arrays.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from itertools import groupby
from operator import itemgetter
from typing import Any

from sqlalchemy import (
    ARRAY,
    JSON,
    BigInteger,
    Column,
    ColumnElement,
    Connection,
    Dialect,
    Double,
    Integer,
    LargeBinary,
    Table,
    Text,
    any_,
    bindparam,
    func,
    select,
)

from stapes.server.db.prepared import executed

Columns = Mapping[str, Sequence[Any]]
"""By name, each column's value in every row."""


def among(dialect: str, column: ColumnElement[Any], name: str = "ids") -> ColumnElement[bool]:
    """For `Prepared`: whether the column is in the list of numbers or texts given under this name."""
    if dialect == "sqlite":
        return column.in_(select(func.json_each(bindparam(name, type_=JSON)).table_valued("value")))
    return column == any_(bindparam(name, type_=ARRAY(Text if isinstance(column.type, Text) else BigInteger)))


def update_all(connection: Connection, table: Table, columns: Columns) -> int:
    """The columns include the primary key, which is a single one. Gives the number of rows that changed."""
    (key,) = table.primary_key.columns.keys()
    if not columns[key]:
        return 0
    key_last = dict(sorted(columns.items(), key=lambda column: column[0] == key))  # As the statement has it.
    given = _Given(connection, table, key_last, key)
    changes = ", ".join(f'"{name}" = {term}' for name, term in given.terms.items() if name != key)
    return given.run(
        f"UPDATE {table.name} SET {changes} {given.source} WHERE {table.name}.{key} = {given.terms[key]}"
    )


def insert_all(connection: Connection, table: Table, columns: Columns, on_conflict: str = "") -> int:
    """`on_conflict` is such a clause in SQL, and may meet no row twice. Gives the number of rows written."""
    first = next(iter(columns), None)
    if first is None or not columns[first]:
        return 0
    given = _Given(connection, table, columns, first)
    return given.run(f"{given.inserting(table)} {on_conflict}")


def insert_new(connection: Connection, table: Table, columns: Columns) -> Counter[int]:
    """Insert the rows that conflict with none. Gives their number for each value of the first column."""
    first = next(iter(columns))
    if not columns[first]:
        return Counter()
    given = _Given(connection, table, columns, first)
    sql = f"{given.inserting(table)} ON CONFLICT DO NOTHING"
    if given.source:
        written = executed(connection, f"{sql} RETURNING {first}", given.rows()).fetchall()
        return Counter(value for (value,) in written)
    counts: Counter[int] = Counter()
    for value, rows in groupby(given.rows(), itemgetter(0)):
        counts[value] = counts.get(value, 0) + executed(connection, sql, list(rows)).rowcount
    return counts


class _Given:
    """The values as parts of a statement. Binding is slow, so a column of null, 0 or true is a literal.

    The `key` is always bound, and so tells the number of rows.
    """

    def __init__(self, connection: Connection, table: Table, columns: Columns, key: str) -> None:
        self._connection, self._is_sqlite = connection, connection.dialect.name == "sqlite"
        literals = tuple([_literal(values) if name != key else "" for name, values in columns.items()])
        self.terms, self.source, converters = _parts(table, connection.dialect, tuple(columns), literals)
        self._bound = [
            [None if value is None else convert(value) for value in columns[name]]
            for name, convert in converters
        ]

    def inserting(self, table: Table) -> str:
        names, terms = '", "'.join(self.terms), ", ".join(self.terms.values())
        rows = f"SELECT {terms} {self.source}" if self.source else f"VALUES ({terms})"
        return f'INSERT INTO {table.name} ("{names}") {rows}'

    def rows(self) -> list[Any]:
        """The parameters for each run of the statement."""
        return list(zip(*self._bound, strict=True)) if self._is_sqlite else [self._bound]

    def run(self, sql: str) -> int:
        return int(executed(self._connection, sql, self.rows()).rowcount)


def _literal(values: Sequence[Any]) -> str:
    first = values[0]
    if (first in (None, 0) or first is True) and values.count(first) == len(values):
        return "NULL" if first is None else f"'{int(first)}'"
    return ""


@lru_cache(1_024)
def _parts(
    table: Table, dialect: Dialect, names: tuple[str, ...], literals: tuple[str, ...]
) -> tuple[dict[str, str], str, list[tuple[str, Callable[[Any], Any]]]]:
    """Each column's term, where PostgreSQL finds the rows, and the converters of the bound columns."""
    terms, arrays, converters = dict(zip(names, literals, strict=True)), {}, []
    for name in (name for name in names if not terms[name]):
        convert, kind = _binding(table.c[name], dialect)
        converters.append((name, convert))
        terms[name] = "?" if dialect.name == "sqlite" else f'given."{name}"'
        arrays[f'"{name}"'] = f"%b::{kind}[]"
    unnested = f"FROM unnest({', '.join(arrays.values())}) AS given({', '.join(arrays)})"
    return terms, "" if dialect.name == "sqlite" else unnested, converters


def _binding(column: Column[Any], dialect: Dialect) -> tuple[Callable[[Any], Any], str]:
    """What makes a value one of the driver's plain types, and the column's type in SQL."""
    kind = column.type
    is_plain = isinstance(kind, Double | Integer | LargeBinary | Text)
    convert = None if is_plain else kind.dialect_impl(dialect).bind_processor(dialect)
    return convert or kind.python_type, kind.compile(dialect)
