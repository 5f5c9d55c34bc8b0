"""`stapes sensor`: adding sensors to a server, and setting them up. All of it works while the server runs."""

import shlex
import time
from collections.abc import Callable
from functools import wraps
from inspect import signature
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from stapes.cli.common.machine_options import BearingOption, Rpm, Teeth, Vanes
from stapes.cli.common.options import AsCsv, AsJson
from stapes.cli.common.output import Rows, note, say
from stapes.cli.server import sensor_actions, sensor_assets
from stapes.cli.server.options import DEFAULT_DATA, Data, DatabaseUrl, Name, named, opened
from stapes.cli.server.sensor_assets import Group, Line, MachineModel, Site
from stapes.errors import SettingError
from stapes.server.places.geometry import Position
from stapes.util.units import parse_seconds

sensor = typer.Typer(help="Add sensors to a server, and act on them.", no_args_is_help=True)

Task = Annotated[
    Literal["auto", "detect", "classify"] | None,
    typer.Option(
        help="detect finds a machine's faults. classify names a place's sounds, and raises no alarms. "
        "auto, the default, names tags and what a classifier can hear, and takes all else for a machine."
    ),
]
BaselineClips = Annotated[int | None, typer.Option(metavar="N", help="Clips to learn from; by default 50.")]
Calibration = Annotated[float | None, typer.Option(metavar="DB", help="Added to its levels, to give dB SPL.")]
Interval = Annotated[
    str | None, typer.Option(metavar="TIME", help="How often it reports, such as 30m; 0 expects nothing.")
]
DevEui = Annotated[str | None, typer.Option(metavar="HEX", help="Take this LoRaWAN device's uplinks.")]
FPort = Annotated[
    int | None, typer.Option(metavar="N", help="Its LoRaWAN port; by default the server finds it.")
]
Zone = Annotated[
    str | None,
    typer.Option("--zone", metavar="NAME", help="Its site's, such as Europe/Paris; by default the server's."),
]
DayLimit = Annotated[
    float | None,
    typer.Option(metavar="DB", help="Notify when an hour's LAeq is higher, from 07:00 to 23:00."),
]
NightLimit = Annotated[float | None, typer.Option(metavar="DB", help="The same from 23:00 to 07:00.")]
Triggered = Annotated[
    bool | None,
    typer.Option("--triggered/--untriggered", help="It records only loud moments, so no average."),
]
Place = Annotated[
    str | None, typer.Option(metavar="LAT,LON", help="Where it stands, in degrees, for the map.")
]
Clearable = Literal[
    "calibration", "interval", "dev-eui", "fport", "zone", "day-limit", "night-limit",
    "position", "rpm", "bearing", "vanes", "teeth", "group", "site", "line", "machine-model",
]  # fmt: skip

_PLANS = {
    "auto": "It will learn a machine's sound and raise alarms, unless it sends tags or a classifier names "
    "its clips. For a street or a park: stapes sensor set {name} --task classify",
    "classify": "Its sounds are named once it sends tags: stapes sense mic --codec tags",
}


def _settings(
    group: Group = None,
    site: Site = None,
    line: Line = None,
    machine_model: MachineModel = None,
    task: Task = None,
    baseline_clips: BaselineClips = None,
    calibration: Calibration = None,
    interval: Interval = None,
    dev_eui: DevEui = None,
    fport: FPort = None,
    zone: Zone = None,
    day_limit: DayLimit = None,
    night_limit: NightLimit = None,
    triggered: Triggered = None,
    position: Place = None,
    rpm: Rpm = None,
    bearing: BearingOption = None,
    vanes: Vanes = None,
    teeth: Teeth = None,
) -> dict[str, Any]:
    """Those that are given, by the server's names for them. `add` and `set` take these options."""
    given = {name: value for name, value in locals().items() if value is not None}
    if interval is not None:
        given["interval"] = parse_seconds(interval)
    if position is not None:
        given |= Position.parse(given.pop("position"))._asdict()
    if group is not None:
        given["group_name"] = given.pop("group")
    return given


def _with_settings(command: Callable[..., None]) -> Callable[..., None]:
    """Typer sees the options of `_settings` in place of the command's `settings`, which gets its result."""
    shared, own = signature(_settings).parameters, signature(command)

    @wraps(command)
    def run(**options: Any) -> None:
        settings = _settings(**{name: options.pop(name) for name in shared})
        command(**options, settings=settings)

    parts = (shared.values() if name == "settings" else [each] for name, each in own.parameters.items())
    options = [each.replace(kind=each.KEYWORD_ONLY) for part in parts for each in part]
    vars(run)["__signature__"] = own.replace(parameters=options)
    return run


@sensor.command()
@_with_settings
def add(
    name: Name,
    model: Annotated[Path | None, typer.Option(metavar="FILE", help="Its detector or classifier.")] = None,
    *,
    settings: dict[str, Any],
    data: Data = DEFAULT_DATA,
    database: DatabaseUrl = None,
) -> None:
    """Add a sensor, and print its token. The token is shown only now."""
    task = settings.get("task", "auto")
    with opened(data, database, create=True) as db:
        from stapes.archive import Archive
        from stapes.server.admin import actions, manage
        from stapes.server.scoring import model_store

        archive = None if model is None else Archive.load(model)
        if archive:  # First, since removing the sensor would take along the frames that waited for it.
            model_store.check_model(archive)
            actions.require_task(name, task, archive.kind)
        sensor_id, token = manage.add_sensor(db, name, **settings)
        try:
            if model and archive:
                actions.attach(db, archive, model.name, sensor_id)
        except BaseException:
            manage.remove_sensor(db, sensor_id)
            raise
    if not model and (plan := _PLANS.get(task)):
        note(plan.format(name=shlex.quote(name)))
    if settings.get("dev_eui"):
        note("Uplinks do not use this token. For a webhook: stapes access token NAME --scope lorawan")
    note(f"Added {name} to {'the database' if database else db.folder}. Its token is shown only now:")
    say(token)


@sensor.command("set")
@_with_settings
def configure(
    name: Name,
    rename: Annotated[str | None, typer.Option(metavar="NAME", help="Its new name.")] = None,
    *,
    settings: dict[str, Any],
    clear: Annotated[Clearable | None, typer.Option(help="Unset this.")] = None,
    data: Data = DEFAULT_DATA,
    database: DatabaseUrl = None,
) -> None:
    """Change a sensor's settings."""
    if rename is not None:
        settings["name"] = rename
    if clear == "position":
        settings |= dict.fromkeys(Position._fields)
    elif clear:
        settings["group_name" if clear == "group" else clear.replace("-", "_")] = None
    if not settings:
        raise SettingError("name a setting to change: see --help")
    with named(name, data, database) as (db, sensor_id):
        from stapes.server.admin import manage

        manage.configure(db, sensor_id, **settings)


@sensor.command("list")
def list_sensors(
    group: Group = None,
    site: Site = None,
    line: Line = None,
    machine_model: MachineModel = None,
    as_json: AsJson = False,
    as_csv: AsCsv = False,
    data: Data = DEFAULT_DATA,
    database: DatabaseUrl = None,
) -> None:
    """List the sensors, worst first."""
    rows = Rows(as_json, as_csv)
    with opened(data, database) as db, db.read() as connection:
        from stapes.server.fleet.asset_filter import AssetFilter
        from stapes.server.fleet.listing import LISTING
        from stapes.server.health.watchdog import Watchdog
        from stapes.server.web.api.schemas import shaped_sensor

        Watchdog(db).look(time.time())  # On a full disk, the server cannot record that it is full.
        chosen = AssetFilter(group or "", site or "", line or "", machine_model or "")
        for row in connection.execute(LISTING.where(*chosen.conditions(connection))).all():
            text = f"{row.name}: {row.state.replace('_', ' ')}" + (f" ({row.detail})" if row.detail else "")
            text += "" if row.severity == "none" else f", {row.severity}"
            rows.write(shaped_sensor(row).model_dump(exclude={"heartbeat"} if as_csv else None), text)


@sensor.command()
def token(name: Name, data: Data = DEFAULT_DATA, database: DatabaseUrl = None) -> None:
    """Revoke a sensor's tokens, and print a new one."""
    with named(name, data, database) as (db, sensor_id):
        from stapes.server.admin import manage

        say(manage.new_token(db, sensor_id))


@sensor.command()
def remove(
    name: Name,
    yes: Annotated[bool, typer.Option("--yes", help="Its clips and alarms go too, for good.")] = False,
    data: Data = DEFAULT_DATA,
    database: DatabaseUrl = None,
) -> None:
    """Delete a sensor and all that it sent."""
    with named(name, data, database) as (db, sensor_id):
        from stapes.server.admin import manage

        if not yes:
            raise SettingError(f"this deletes every clip and alarm of {name} for good: add --yes")
        manage.remove_sensor(db, sensor_id)


sensor.add_typer(sensor_actions.commands)
sensor.add_typer(sensor_assets.commands)
