"""The commands of `stapes sensor` for a reliability team: lists of sensors, logs, mutes and comparisons."""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

import typer

from stapes.cli.common import output
from stapes.cli.common.options import AsCsv, AsJson
from stapes.cli.common.output import Rows, complain, counted
from stapes.cli.server.options import DEFAULT_DATA, Data, DatabaseUrl, Name, named, opened
from stapes.cli.server.sensor_actions import Note
from stapes.errors import SettingError
from stapes.util.units import parse_seconds

commands = typer.Typer()

Group = Annotated[str | None, typer.Option("--group", metavar="NAME", help="The sensor's group.")]
Site = Annotated[str | None, typer.Option("--site", metavar="NAME", help="The machine's site.")]
Line = Annotated[str | None, typer.Option("--line", metavar="NAME", help="Its production line.")]
MachineModel = Annotated[str | None, typer.Option(metavar="NAME", help="The machine's make and model.")]
AlarmId = Annotated[int | None, typer.Option("--alarm", metavar="ID", help="By default the latest.")]


@commands.command("import")
def add_many(
    file: Annotated[Path, typer.Argument(metavar="FILE")],
    data: Data = DEFAULT_DATA,
    database: DatabaseUrl = None,
) -> None:
    """Add all the sensors of a CSV file, or none, and print their tokens as CSV."""
    with file.open("rb") as sheet, opened(data, database, create=True) as db:
        from stapes.server.assets import sensor_csv

        try:
            added, unused = sensor_csv.add_sensors(db, sheet.read(sensor_csv.MAX_BYTES + 1), str(file))
        except sensor_csv.SheetError as error:
            for problem in error.problems:
                complain(f"{file}, {problem}")
            raise SettingError("no sensor was added") from None
    if unused:
        output.note(f"These columns were not used: {', '.join(unused)}")
    output.note(f"Added {counted(len(added), 'sensor')}. The tokens are shown only now:")
    sys.stdout.write(sensor_csv.tokens_csv(added))


@commands.command()
def note(
    name: Name,
    text: Annotated[str, typer.Argument(metavar="TEXT")],
    data: Data = DEFAULT_DATA,
    database: DatabaseUrl = None,
) -> None:
    """Write a note in its log, and on its open alarm."""
    with named(name, data, database) as (db, sensor_id):
        from stapes.server.assets import notes

        notes.note_sensor(db, sensor_id, text)


@commands.command()
def outcome(
    name: Name,
    found: Annotated[Literal["confirmed", "false", "repaired", "none"], typer.Argument()],
    alarm: AlarmId = None,
    text: Note = "",
    data: Data = DEFAULT_DATA,
    database: DatabaseUrl = None,
) -> None:
    """Record what was found for an alarm."""
    with named(name, data, database) as (db, sensor_id):
        from stapes.server.assets import notes

        notes.assess(db, notes.alarm_of(db, sensor_id, alarm), None if found == "none" else found, text)


@commands.command()
def mute(
    name: Name,
    duration: Annotated[str, typer.Argument(metavar="TIME", help="Such as 4h.")],
    text: Note = "",
    data: Data = DEFAULT_DATA,
    database: DatabaseUrl = None,
) -> None:
    """Hold back its notifications for a while, as during maintenance."""
    with named(name, data, database) as (db, sensor_id):
        from stapes.server.assets import muting

        muting.mute(db, sensor_id, parse_seconds(duration), text)


@commands.command()
def unmute(name: Name, data: Data = DEFAULT_DATA, database: DatabaseUrl = None) -> None:
    """End its mute now."""
    with named(name, data, database) as (db, sensor_id):
        from stapes.server.assets import muting

        muting.unmute(db, sensor_id)


@commands.command()
def log(
    name: Name,
    as_json: AsJson = False,
    as_csv: AsCsv = False,
    data: Data = DEFAULT_DATA,
    database: DatabaseUrl = None,
) -> None:
    """Print its log: alarms, notes, and who did what."""
    rows = Rows(as_json, as_csv)
    with named(name, data, database) as (db, sensor_id), db.read() as connection:
        from stapes.server.access import logbook
        from stapes.server.text import iso

        for entry in reversed(logbook.entries(connection, sensor_id, None)):
            words = [
                iso(entry.time),
                entry.alarm_id and f"[alarm {entry.alarm_id}]",
                entry.author,
                entry.text,
            ]
            text = " ".join(filter(None, words)) + (f": {' '.join(entry.note.split())}" if entry.note else "")
            rows.write(entry._asdict(), text)


@commands.command()
def compare(
    group: Annotated[str, typer.Argument(metavar="GROUP")],
    as_json: AsJson = False,
    data: Data = DEFAULT_DATA,
    database: DatabaseUrl = None,
) -> None:
    """Compare the sister machines of a group."""
    rows = Rows(as_json)
    with opened(data, database) as db, db.read() as connection:
        from stapes.server.assets.groups import compare_group

        for member in compare_group(connection, group):
            rows.write(asdict(member), f"{member.sensor}: {member.text}")
