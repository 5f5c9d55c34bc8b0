"""`stapes storage`."""

import sys
import time
from dataclasses import asdict, replace
from typing import Annotated

import typer

from stapes.cli.common.options import AsJson
from stapes.cli.common.output import Rows, counted, say
from stapes.cli.server.options import DEFAULT_DATA, Data, DatabaseUrl, opened
from stapes.errors import SettingError
from stapes.util.extras import require_extra

app = typer.Typer(help="See a server's database grow, limit what it keeps, or move it.", no_args_is_help=True)


@app.command()
def show(as_json: AsJson = False, data: Data = DEFAULT_DATA, database: DatabaseUrl = None) -> None:
    """The database's size and growth, when the disk will be full, and the retention."""
    with opened(data, database) as db, db.read() as connection:
        from rich.filesize import decimal

        from stapes.server.storage.growth import growth_of
        from stapes.server.storage.retention import retention_of

        growth, retention = growth_of(db, time.time()), retention_of(connection)
    rate = f", and grows by {decimal(round(each))} a day" if (each := growth.bytes_a_day or 0) > 0 else ""
    text = f"The database holds {decimal(growth.used_bytes)}{rate}. {growth.outlook} {retention}"
    Rows(as_json).write({"growth": asdict(growth), "retention": asdict(retention)}, text)


@app.command()
def keep(
    clips: Annotated[str | None, typer.Option(metavar="DAYS", help="From their arrival, or forever.")] = None,
    sound: Annotated[
        str | None, typer.Option(metavar="DAYS", help="The same for spectrograms, audio and replays.")
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False,
    data: Data = DEFAULT_DATA,
    database: DatabaseUrl = None,
) -> None:
    """Set how long clips and sound are kept. It first says what would be deleted."""
    if clips is None and sound is None:
        raise SettingError("give --clips DAYS, --sound DAYS or both")
    with opened(data, database) as db:
        from stapes.server.storage.retention import (
            ALWAYS_KEPT,
            loss_from,
            parse_days,
            retention_of,
            set_retention,
        )

        given = {"clips_days": clips, "sound_days": sound}
        changes = {name: parse_days(text) for name, text in given.items() if text is not None}
        with db.read() as connection:
            chosen = replace(retention_of(connection), **changes)
            say(f"With this choice: {chosen} {loss_from(connection, chosen, time.time())}")
        say(ALWAYS_KEPT)
        may_delete = any(changes.values())
        if may_delete and not (yes or (sys.stdin.isatty() and typer.confirm("Set it?", err=True))):
            raise SettingError("nothing was changed: confirm with --yes")
        set_retention(db, chosen)
    say("It is set. A running server begins within a minute.")


@app.command()
def move(
    to: Annotated[
        str,
        typer.Option(
            metavar="URL", envvar="STAPES_DATABASE", help="An empty postgresql://USER:PASSWORD@HOST/NAME."
        ),
    ],
    data: Data = DEFAULT_DATA,
) -> None:
    """Copy a stopped server's SQLite database into PostgreSQL, and check the copy."""
    require_extra("server", "this command")
    from stapes.server.storage.move import move_to_postgresql

    moved = move_to_postgresql(data, to)
    fleet = f"{counted(moved.sensors, 'sensor')} and {counted(moved.clips, 'clip')}"
    say(f"Moved and checked {counted(moved.rows, 'row')}, with {fleet}.")
    say("Start the server with --database, or with STAPES_DATABASE set.")
    say(f"{data / 'stapes.db'} is unchanged. Delete it when all is well.")
