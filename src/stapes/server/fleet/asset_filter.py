"""Choosing sensors by their group, site, line and model. Case makes no difference."""

from dataclasses import dataclass

from sqlalchemy import ColumnElement, Connection, select

from stapes.server.db.schema import sensors
from stapes.server.text import tidy

COLUMNS = {
    "group": sensors.c.group_name,
    "site": sensors.c.site,
    "line": sensors.c.line,
    "model": sensors.c.machine_model,
}


@dataclass(frozen=True)
class AssetFilter:
    """A field that is empty takes every sensor."""

    group: str = ""
    site: str = ""
    line: str = ""
    model: str = ""

    @property
    def given(self) -> dict[str, str]:
        return {name: text for name in COLUMNS if (text := tidy(getattr(self, name)))}

    def conditions(self, connection: Connection) -> list[ColumnElement[bool]]:
        """On `sensors`. The spellings are found here, since SQLite folds only ASCII."""
        return [
            COLUMNS[name].in_(
                [each for each in _used(connection, name) if each.casefold() == text.casefold()]
            )
            for name, text in self.given.items()
        ]


def choices(connection: Connection) -> dict[str, list[str]]:
    """For each field, the values in use, in one spelling each."""
    return {
        name: sorted({each.casefold(): each for each in _used(connection, name)}.values(), key=str.casefold)
        for name in COLUMNS
    }


def _used(connection: Connection, name: str) -> list[str]:
    column = COLUMNS[name]
    return sorted(connection.scalars(select(column).where(column.is_not(None)).distinct()), reverse=True)
