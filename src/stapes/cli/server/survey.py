"""`stapes map` and `stapes air`."""

import json
import sys
from datetime import UTC
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from stapes.cli.common.options import AsCsv, AsJson
from stapes.cli.common.output import Rows, complain, counted, note, say
from stapes.cli.common.overwriting import check_replaceable
from stapes.cli.server.options import DEFAULT_DATA, Data, DatabaseUrl, Name, named, opened
from stapes.errors import SettingError
from stapes.util.atomic_write import replacing

if TYPE_CHECKING:
    from stapes.server.air.association import Estimate
    from stapes.server.air.comparison import Comparison

air = typer.Typer(help="Set readings of air and weather beside sound.", no_args_is_help=True)

_OWN_START = b'{"type": "FeatureCollection", "generator": "stapes"'


def write_map(
    out: Annotated[
        Path | None, typer.Option("-o", "--out", metavar="FILE", help="Instead of standard output.")
    ] = None,
    since: Annotated[str, typer.Option(metavar="TIME", help="Such as 2026-03-01; UTC unless told.")] = "",
    until: Annotated[
        str, typer.Option(metavar="TIME", help="Up to this time, or to the end of this day.")
    ] = "",
    metres: Annotated[int, typer.Option(metavar="N", min=1, help="The least side of a cell.")] = 50,
    data: Data = DEFAULT_DATA,
    database: DatabaseUrl = None,
) -> None:
    """Write the map as GeoJSON: fixed sensors, and cells of what phones heard."""
    with opened(data, database) as db, db.read() as connection:
        from stapes.server.fleet.export import span_of
        from stapes.server.places.noise_map import FOREVER, noise_map

        start, end = span_of(since, until, UTC)
        found = noise_map(connection, int(start or 0), FOREVER if end is None else int(end), metres)
    text = f"{json.dumps(found.geojson())}\n".encode()
    if out is None or str(out) == "-":
        sys.stdout.buffer.write(text)
    else:
        check_replaceable(out, "an earlier map", lambda path: _start_of(path, len(_OWN_START)) == _OWN_START)
        with replacing(out) as file:
            file.write(text)


@air.command("import")
def import_files(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...")],
    sensor: Annotated[
        str | None, typer.Option(metavar="NAME", help="By default, the nearest to each station.")
    ] = None,
    position: Annotated[
        str | None, typer.Option(metavar="LAT,LON", help="The station's, if its file gives none.")
    ] = None,
    station: Annotated[
        str, typer.Option(metavar="NAME", help="Keeps its readings apart from another unnamed station's.")
    ] = "",
    zone: Annotated[
        str | None, typer.Option(metavar="NAME", help="For times that name none, such as UTC or UTC+1.")
    ] = None,
    stamps: Annotated[
        Literal["end", "start", "instant"] | None,
        typer.Option(help="Which part of its hour a time marks, if the file does not show it."),
    ] = None,
    data: Data = DEFAULT_DATA,
    database: DatabaseUrl = None,
) -> None:
    """Take readings from CSV files as they are published. Importing one again doubles nothing."""
    with opened(data, database) as db:
        from stapes.server.air.readings import import_file
        from stapes.server.air.tables import MAX_FILE_BYTES
        from stapes.server.fleet.sensor import find_sensor
        from stapes.server.places.geometry import Position

        with db.read() as connection:
            sensor_id = None if sensor is None else find_sensor(connection, sensor)
        place, failed = None if position is None else Position.parse(position), False
        for path in files:
            try:
                content = _start_of(path, MAX_FILE_BYTES + 1)
                for stored in import_file(db, content, str(path), sensor_id, zone, stamps, place, station):
                    say(f"{path}: {stored}")
            except (SettingError, OSError) as error:
                complain(error)
                failed = True
    raise typer.Exit(failed)


@air.command()
def compare(
    name: Name,
    as_json: AsJson = False,
    as_csv: AsCsv = False,
    data: Data = DEFAULT_DATA,
    database: DatabaseUrl = None,
) -> None:
    """Tell how a sensor's sound and readings move together, and whether sound improves a forecast."""
    rows = Rows(as_json, as_csv)
    with named(name, data, database) as (db, sensor_id), db.read() as connection:
        from stapes.server.air import comparison
        from stapes.server.fleet.sensor import get_sensor

        found = comparison.compare(connection, get_sensor(connection, sensor_id))
    for each in found:
        rows.write(each.as_row(), _described(each))
    if not found:
        note(f"{name} has no readings: see stapes air import")


@air.command()
def forget(
    name: Name,
    station: Annotated[str | None, typer.Option(metavar="NAME", help="Only this station's.")] = None,
    data: Data = DEFAULT_DATA,
    database: DatabaseUrl = None,
) -> None:
    """Delete a sensor's readings, such as those that were imported with a wrong zone."""
    with named(name, data, database) as (db, sensor_id):
        from stapes.server.air import readings

        note(f"Deleted {counted(readings.forget(db, sensor_id, station), 'reading')}.")


def _start_of(path: Path, size: int) -> bytes:
    with path.open("rb") as file:
        return file.read(size)


def _described(found: "Comparison") -> str:
    def interval(estimate: "Estimate", style: str) -> str:
        return "{} ({} to {})".format(*(format(each, style) for each in estimate))

    correlations = {"LAeq": found.laeq, "the related share": found.share}
    parts = [f"correlation with {name} {interval(r, 'z.2f')}" for name, r in correlations.items() if r]
    if forecast := found.forecast:
        parts.append(f"forecast gain {interval(forecast.gain, 'z.0%')} on {forecast.days} held-out days")
    told = "; ".join(parts) or "too few to tell"
    return f"{found.quantity.name}  {counted(found.hours, 'hour')} with sound: {told}"
