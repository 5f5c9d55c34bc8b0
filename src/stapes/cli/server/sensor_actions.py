"""The commands of `stapes sensor` that act on alarms and models."""

from pathlib import Path
from typing import Annotated

import typer

from stapes.cli.common.output import counted, note
from stapes.cli.server.options import DEFAULT_DATA, Data, DatabaseUrl, Name, named
from stapes.errors import SettingError

commands = typer.Typer()

_BY = "the command line"


@commands.command()
def acknowledge(name: Name, data: Data = DEFAULT_DATA, database: DatabaseUrl = None) -> None:
    """Say that someone is seeing to its alarm."""
    with named(name, data, database) as (db, sensor_id):
        from stapes.server.admin import actions

        actions.acknowledge(db, actions.open_alarm_of(db, sensor_id), _BY)


@commands.command()
def normal(name: Name, data: Data = DEFAULT_DATA, database: DatabaseUrl = None) -> None:
    """End its alarm, and learn that sound as normal."""
    with named(name, data, database) as (db, sensor_id):
        from stapes.server.admin import actions

        actions.mark_normal(db, actions.open_alarm_of(db, sensor_id), _BY)


@commands.command()
def relearn(name: Name, data: Data = DEFAULT_DATA, database: DatabaseUrl = None) -> None:
    """Learn a new baseline from the next clips, as after a repair."""
    with named(name, data, database) as (db, sensor_id):
        from stapes.server.admin import actions

        actions.learn_again(db, sensor_id, _BY)


@commands.command()
def rescore(name: Name, data: Data = DEFAULT_DATA, database: DatabaseUrl = None) -> None:
    """Have the server score its history with its present models."""
    with named(name, data, database) as (db, sensor_id):
        from stapes.server.admin import actions

        actions.score_again(db, sensor_id)


@commands.command()
def attach(
    name: Name,
    file: Annotated[Path, typer.Argument(metavar="FILE")],
    data: Data = DEFAULT_DATA,
    database: DatabaseUrl = None,
) -> None:
    """Give a sensor a detector, a classifier or a codec's weights."""
    with named(name, data, database) as (db, sensor_id):
        from stapes.archive import Archive
        from stapes.server.admin import actions

        actions.attach(db, Archive.load(file), file.name, sensor_id)


@commands.command()
def packets(
    name: Name,
    output: Annotated[Path, typer.Option("-o", "--output", metavar="FILE", help="A new .stapes file.")],
    healthy: Annotated[
        bool, typer.Option("--healthy", help="Only the baseline's and healthy clips.")
    ] = False,
    data: Data = DEFAULT_DATA,
    database: DatabaseUrl = None,
) -> None:
    """Write its packets to a file, as they were received."""
    if output.exists():
        raise SettingError(f"{output} exists: name a new file")
    with named(name, data, database) as (db, sensor_id), db.read() as connection:
        from stapes.codecs.container import write_records
        from stapes.server.db.clip_rows import records_of
        from stapes.util.atomic_write import replacing

        with replacing(output) as file:
            count = write_records(file, records_of(connection, sensor_id, healthy))
    note(f"Wrote {counted(count, 'packet')} to {output}")
