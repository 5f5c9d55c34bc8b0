"""Statements that run for every clip. SQLAlchemy compiles each once, and from then on the driver runs it.

`Connection.execute` spends ten times as long on a call as SQLite does on a simple statement.
"""

from collections import namedtuple
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any, cast

from sqlalchemy import ClauseElement, Connection, Dialect
from sqlalchemy.exc import DBAPIError

Values = Mapping[str, Any]
_Converters = list[tuple[int, Callable[[Any], Any]]]


class Prepared:
    """It takes and gives the same values as `Connection.execute`, and raises the same errors.

    A statement that differs between the databases is given as a function of the dialect's name.
    """

    def __init__(self, statement: ClauseElement | Callable[[str], ClauseElement]) -> None:
        @lru_cache(256)
        def compiled(dialect: Dialect, names: tuple[str, ...]) -> _Compiled:
            whole = statement if isinstance(statement, ClauseElement) else statement(dialect.name)
            return _Compiled(whole, dialect, names)

        self._compiled = compiled

    def all(self, connection: Connection, values: Values) -> list[Any]:
        """The rows, as named tuples."""
        compiled = self._compiled(connection.dialect, tuple(values))
        return compiled.fetched(compiled.run(connection, [values]))

    def first(self, connection: Connection, values: Values) -> Any:
        rows = self.all(connection, values)
        return rows[0] if rows else None

    def run(self, connection: Connection, *rows: Values) -> int:
        """Once for each of these, which have the same names. Gives the number of rows that changed."""
        if not rows:
            return 0
        return int(self._compiled(connection.dialect, tuple(rows[0])).run(connection, rows).rowcount)


def executed(connection: Connection, sql: str, rows: Sequence[Any]) -> Any:
    """The driver's cursor, once it has run the statement for each row of parameters."""
    if not connection.in_transaction():
        connection.begin()  # Or else its commit would do nothing.
    try:
        cursor = connection.connection.cursor()
        if len(rows) == 1:
            cursor.execute(sql, rows[0])
        else:
            cursor.executemany(sql, rows)
    except connection.dialect.loaded_dbapi.Error as error:
        raise _as_sqlalchemy_error(error, sql, connection.dialect) from error
    return cursor


def _as_sqlalchemy_error(error: Exception, sql: str, dialect: Dialect) -> Exception:
    return DBAPIError.instance(sql, None, error, dialect.loaded_dbapi.Error, dialect=dialect)


class _Compiled:
    def __init__(self, statement: Any, dialect: Dialect, given: tuple[str, ...]) -> None:
        compiled = statement.compile(dialect=dialect, column_keys=list(given))
        self._statement, self._dialect, self._sql = statement, dialect, compiled.string
        self._names = compiled.positiontup if dialect.positional else list(compiled.params)
        self._constants = {
            name: value
            for name, value in compiled.params.items()
            if name not in given and not compiled.binds[name].required
        }
        kinds = [compiled.binds[name].type.dialect_impl(dialect) for name in self._names]
        self._binding = _converters([kind.bind_processor(dialect) for kind in kinds])
        self._reading: tuple[Any, _Converters] | None = None

    def run(self, connection: Connection, rows: Sequence[Values]) -> Any:
        return executed(connection, self._sql, [self._bound(row) for row in rows])

    def _bound(self, values: Values) -> Any:
        values = {**self._constants, **values} if self._constants else values
        bound = [values[name] for name in self._names]
        for place, convert in self._binding:
            bound[place] = convert(bound[place])
        return bound if self._dialect.positional else dict(zip(self._names, bound, strict=True))

    def fetched(self, cursor: Any) -> list[Any]:
        if self._reading is None:  # PostgreSQL's converters depend on the types that it reports.
            dialect, described = self._dialect, cursor.description
            columns = zip(self._statement.exported_columns, described, strict=True)
            found = [each.type.dialect_impl(dialect).result_processor(dialect, it[1]) for each, it in columns]
            names = [each[0] for each in described]
            kind = cast(Any, namedtuple)("Row", names, rename=True)
            self._reading = partial(tuple.__new__, kind), _converters(found)
        make, converters = self._reading
        try:
            rows = cursor.fetchall()  # SQLite reads on only now.
        except self._dialect.loaded_dbapi.Error as error:
            raise _as_sqlalchemy_error(error, self._sql, self._dialect) from error
        if converters:
            rows = list(map(list, rows))
        for place, convert in converters:
            for row in rows:
                if row[place] is not None:
                    row[place] = convert(row[place])
        return list(map(make, rows))


def _converters(by_place: Sequence[Callable[[Any], Any] | None]) -> _Converters:
    return [(place, convert) for place, convert in enumerate(by_place) if convert]
