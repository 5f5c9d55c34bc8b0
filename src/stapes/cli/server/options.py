"""How a command finds a server's data."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from stapes.server.settings import DEFAULT_DATA
from stapes.util.extras import require_extra

if TYPE_CHECKING:
    from stapes.server.db.database import Database

__all__ = ["DEFAULT_DATA", "Data", "DatabaseUrl", "Name", "named", "opened"]


def _as_given(context: typer.Context, folder: Path) -> Path:
    """A folder that was named becomes absolute, which tells it from the default."""
    source = context.get_parameter_source("data")
    return folder if source and source.name == "DEFAULT" else folder.absolute()


Name = Annotated[str, typer.Argument(metavar="NAME")]
Data = Annotated[
    Path,
    typer.Option(
        "--data", metavar="DIR", envvar="STAPES_SERVER_DATA", callback=_as_given, help="The data folder."
    ),
]
DatabaseUrl = Annotated[
    str | None,
    typer.Option(
        "--database",
        metavar="URL",
        envvar="STAPES_DATABASE",
        help="postgresql://USER:PASSWORD@HOST/NAME, instead of SQLite in the data folder.",
    ),
]


@contextmanager
def opened(data: Path, url: str | None, create: bool = False) -> Iterator["Database"]:
    require_extra("server", "this command")
    from sqlalchemy.exc import DBAPIError

    from stapes.cli.server.data_folders import default_folder, tell_if_new
    from stapes.server.db.database import Database, cause_of
    from stapes.server.errors import ServerError

    if data == DEFAULT_DATA and not url:
        data = default_folder()
    if create and not url:
        tell_if_new(data)
    with Database.open(data, url, create=create) as database:
        try:
            yield database
        except DBAPIError as error:
            raise ServerError(f"the database failed: {cause_of(error)}") from None


@contextmanager
def named(name: str, data: Path, url: str | None) -> Iterator[tuple["Database", int]]:
    with opened(data, url) as db:
        from stapes.server.fleet.sensor import find_sensor

        with db.read() as connection:
            sensor_id = find_sensor(connection, name)
        yield db, sensor_id
