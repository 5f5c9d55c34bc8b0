"""`stapes noise`."""

from stapes.cli.common.options import AsCsv, AsJson
from stapes.cli.common.output import Rows, note
from stapes.cli.server.options import DEFAULT_DATA, Data, DatabaseUrl, opened

_LEVELS = ("lday", "levening", "lnight", "lden")


def noise(
    as_json: AsJson = False, as_csv: AsCsv = False, data: Data = DEFAULT_DATA, database: DatabaseUrl = None
) -> None:
    """Print Lday, Levening, Lnight and Lden for each sensor of a place and each day, from 07:00 to 07:00.

    A day's night runs into the next date. Coverage is the share of the day that was heard, from 0 to 1.
    In JSON and CSV, a level is dB(A) of sound pressure, so it is empty for a sensor without a calibration.
    """
    rows = Rows(as_json, as_csv)
    with opened(data, database) as db, db.read() as connection:
        from stapes.server.db.schema import sensors
        from stapes.server.fleet.sensor import get_sensor
        from stapes.server.survey.indicators import by_day

        for sensor_id in connection.scalars(sensors.select().order_by(sensors.c.name)).all():
            sensor = get_sensor(connection, sensor_id)
            days, is_calibrated = list(by_day(connection, sensor)), sensor.calibration is not None
            for day in days:
                laeqs = [getattr(day, name).laeq for name in _LEVELS]
                levels = [
                    None if each is None else round(each + (sensor.calibration or 0), 1) for each in laeqs
                ]
                named = dict(zip(_LEVELS, levels, strict=True))
                text = "  ".join(
                    f"{name.capitalize()} {'-' if at is None else at}" for name, at in named.items()
                )
                heard = "<0.1%" if 0 < day.lden.coverage < 0.001 else f"{day.lden.coverage:.1%}"
                text += f" {'dB(A)' if is_calibrated else 'dBFS(A)'}  {heard} heard"
                # The fields name no unit, so they hold sound pressure levels or nothing.
                row = {
                    "sensor": sensor.name,
                    "day": day.day,
                    **(named if is_calibrated else dict.fromkeys(named)),
                }
                rows.write(
                    {**row, "coverage": round(day.lden.coverage, 6)}, f"{sensor.name}  {day.day}  {text}"
                )
            lack = "are left empty" if as_json or as_csv else "are against full scale, and no sound pressure"
            remarks = {
                f"has no --calibration, so its levels {lack}: see `stapes sensor set`": not is_calibrated,
                "has no --zone, so its hours are this machine's": sensor.zone is None,
                "gives estimates on days when it sent other packets than tags": any(
                    d.estimated for d in days
                ),
                "gives no average on days when it sent only loud moments": any(
                    not d.lden.coverage for d in days
                ),
            }
            for remark, holds in remarks.items():
                if days and holds:
                    note(f"{sensor.name} {remark}")
