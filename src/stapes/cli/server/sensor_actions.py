"""The commands of `stapes sensor` that act on alarms and models."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from stapes.cli.common.options import AsJson
from stapes.cli.common.output import Rows, counted, note, say
from stapes.cli.server.options import DEFAULT_DATA, Data, DatabaseUrl, Name, named
from stapes.errors import SettingError

commands = typer.Typer()

Note = Annotated[str, typer.Option("--note", metavar="TEXT", help="For the machine's log.")]
Situation = Annotated[
    int | None, typer.Option(metavar="N", help="Refuse unless the sensor's situation is still this one.")
]


def _by() -> str:
    from stapes.server.access.logbook import acting

    return acting.get()


@commands.command()
def acknowledge(name: Name, text: Note = "", data: Data = DEFAULT_DATA, database: DatabaseUrl = None) -> None:
    """Say that someone is seeing to its alarm."""
    with named(name, data, database) as (db, sensor_id):
        from stapes.server.admin import actions

        actions.acknowledge(db, actions.open_alarm_of(db, sensor_id), _by(), text)


@commands.command()
def normal(
    name: Name,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show what it would take.")] = False,
    situation: Situation = None,
    text: Note = "",
    data: Data = DEFAULT_DATA,
    database: DatabaseUrl = None,
) -> None:
    """End its alarm, and take that kind of sound as normal."""
    with named(name, data, database) as (db, sensor_id):
        from stapes.server.admin import actions

        alarm_id = actions.open_alarm_of(db, sensor_id)
        if dry_run:
            sensor, alarm = actions.open_alarm(db, alarm_id)
            say(alarm.markable)
            note(f"To mark this and nothing else, give --situation {sensor.situation}")
            return
        mark = actions.mark_normal(db, alarm_id, _by(), situation, text)
    note(f"Marked as normal: {mark.text}")
    note(f"To undo it: stapes sensor unmark {shlex.quote(name)} {mark.id}")


@commands.command()
def marks(
    name: Name, as_json: AsJson = False, data: Data = DEFAULT_DATA, database: DatabaseUrl = None
) -> None:
    """List the kinds of sound that were marked as normal."""
    rows = Rows(as_json, False)
    with named(name, data, database) as (db, sensor_id):
        from stapes.server.admin import actions
        from stapes.server.scoring.model_store import ModelCache

        for mark in actions.marks_of(ModelCache(db), sensor_id):
            rows.write({"id": mark.id, "text": mark.text}, f"{mark.id}: {mark.text}")


@commands.command()
def unmark(
    name: Name,
    mark: Annotated[int, typer.Argument(metavar="MARK", help="Its number, as `marks` lists it.")],
    data: Data = DEFAULT_DATA,
    database: DatabaseUrl = None,
) -> None:
    """Undo a marking as normal."""
    with named(name, data, database) as (db, sensor_id):
        from stapes.server.admin import actions

        actions.unmark(db, sensor_id, mark)


@commands.command()
def relearn(
    name: Name,
    situation: Situation = None,
    text: Note = "",
    data: Data = DEFAULT_DATA,
    database: DatabaseUrl = None,
) -> None:
    """Learn a new baseline from the next clips, as after a repair."""
    with named(name, data, database) as (db, sensor_id):
        from stapes.server.admin import actions

        actions.learn_again(db, sensor_id, _by(), situation, text)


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
    with named(name, data, database) as (db, sensor_id):
        from stapes.codecs.container import write_records
        from stapes.server.fleet.export import records_of
        from stapes.util.atomic_write import replacing

        with replacing(output) as file:
            count = write_records(file, records_of(db, sensor_id, healthy))
    note(f"Wrote {counted(count, 'packet')} to {output}")
