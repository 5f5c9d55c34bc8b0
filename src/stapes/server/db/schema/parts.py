"""What the tables are built from."""

from typing import Any

from sqlalchemy import BigInteger, Column, ForeignKey, Index, Integer, MetaData, Table, text

metadata = MetaData(
    naming_convention={
        "pk": "%(table_name)s_key",
        "uq": "%(table_name)s_%(column_0_N_name)s_unique",
        "fk": "%(table_name)s_%(column_0_name)s_link",
    }
)
ID = BigInteger().with_variant(Integer, "sqlite")


def numbered(name: str, *parts: Any) -> Table:
    """A table whose ids are never used twice."""
    return Table(name, metadata, Column("id", ID, primary_key=True), *parts, sqlite_autoincrement=True)


def needed(name: str, kind: Any) -> Column[Any]:
    return Column(name, kind, nullable=False)


def counted(name: str, kind: Any, start: int = 0) -> Column[Any]:
    return Column(name, kind, nullable=False, server_default=text(str(start)))


def owner(table: str, **options: Any) -> Column[Any]:
    link = ForeignKey(f"{table}s.id", ondelete="CASCADE")
    return Column(f"{table}_id", ID, link, **{"nullable": False, **options})


def partial_index(name: str, *columns: str, where: str, unique: bool = False) -> Index:
    return Index(name, *columns, unique=unique, sqlite_where=text(where), postgresql_where=text(where))
