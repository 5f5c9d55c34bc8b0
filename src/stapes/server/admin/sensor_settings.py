"""What a sensor's owner can set, and the values that each setting takes."""

import re
from datetime import timedelta
from typing import Annotated, Any, get_args
from zoneinfo import available_timezones

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from stapes.errors import SettingError
from stapes.server.db.schema import Task
from stapes.server.text import MAX_NAME, checked_name, require_printable, tidy
from stapes.signal.reading.timestamps import parse_zone
from stapes.tasks.monitor import DEFAULT_BASELINE_CLIPS
from stapes.util.units import DAY

FPORTS = range(1, 224)


def checked_eui(text: str) -> str:
    """A DevEUI however it is written, as 16 hex digits."""
    digits = re.sub(r"^eui|0x|[\s:,{}-]", "", text.strip().lower())
    if not re.fullmatch("[0-9a-f]{16}", digits):
        raise SettingError("a DevEUI has 16 hex digits, such as 70B3D57ED0061234")
    return digits


def _checked_zone(text: str) -> str:
    """A zone's name as the time zone database spells it, or an offset."""
    typed = text.strip().replace(" ", "_").casefold()
    name = next((each for each in available_timezones() if each.casefold() == typed), text.strip())
    zone = parse_zone(name)
    if zone and (zone.utcoffset(None) or timedelta()) % timedelta(minutes=15):
        raise SettingError(f"a zone's offset is in whole quarter hours, and {name} is not")
    return name


def _checked_detail(text: str | None) -> str | None:
    text = tidy(text or "")
    require_printable(text, "a group, site, line or model")
    if len(text) > MAX_NAME:
        raise SettingError(f"a group, site, line or model has up to {MAX_NAME} printable characters")
    return text or None


_Detail = Annotated[str | None, AfterValidator(_checked_detail)]


def _between(lowest: int, highest: int, default: int | None = None) -> Any:
    return Field(default, ge=lowest, le=highest, description=f"from {lowest:,} to {highest:,}")


class _Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    name: Annotated[str, AfterValidator(checked_name)] = Field("", description="text")
    group_name: _Detail = Field(None, description="text")
    site: _Detail = Field(None, description="text")
    line: _Detail = Field(None, description="text")
    machine_model: _Detail = Field(None, description="text")
    task: Task = Field("auto", description=f"one of {', '.join(get_args(Task))}")
    baseline_clips: int = _between(20, 2_000, DEFAULT_BASELINE_CLIPS)
    calibration: float | None = _between(-200, 200)
    interval: float | None = _between(0, 31 * DAY)
    dev_eui: Annotated[str, AfterValidator(checked_eui)] | None = Field(None, description="text")
    fport: int | None = _between(FPORTS[0], FPORTS[-1])
    zone: Annotated[str, AfterValidator(_checked_zone)] | None = Field(None, description="text")
    triggered: bool = Field(False, description="true or false")
    day_limit: float | None = _between(0, 140)
    night_limit: float | None = _between(0, 140)
    latitude: float | None = _between(-90, 90)
    longitude: float | None = _between(-180, 180)
    # `Machine` holds these four to their ranges, together.
    rpm: float | None = Field(None, description="a number")
    bearing: str | None = Field(None, description="text")
    vanes: int | None = Field(None, description="a whole number")
    teeth: int | None = Field(None, description="a whole number")


def checked_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """Those that are given, as they are stored."""
    try:
        return _Settings.model_validate(settings).model_dump(exclude_unset=True)
    except ValidationError as error:
        problem = error.errors()[0]
    name = str(problem["loc"][0])
    if name not in _Settings.model_fields:
        raise SettingError(f"a sensor has no setting {name}")
    if own := problem.get("ctx", {}).get("error"):
        raise SettingError(str(own))
    raise SettingError(f"{name} is {_Settings.model_fields[name].description}, not {problem['input']!r:.40}")
