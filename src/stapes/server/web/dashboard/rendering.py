"""What all pages share: the templates, their filters and the static files."""

import hashlib
import re
import unicodedata
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

from fastapi import APIRouter, Request
from fastapi.responses import FileResponse, HTMLResponse
from jinja2 import ChoiceLoader, Environment, FileSystemLoader, PrefixLoader, StrictUndefined

from stapes.server.access.tokens import Caller
from stapes.server.errors import NotFoundError
from stapes.server.web.dashboard.forms.submission import as_shown, hidden_fields
from stapes.server.web.dashboard.local_time import clock_of, lasting
from stapes.server.web.dependencies import database_of, troubles_of
from stapes.util.units import size

SIMULATED_FILE = "simulated.txt"
"""In a data folder, it marks the fleet as the demo's."""

# What the pages call a sensor: its severity if it has one, or else its state.
STATES = {
    "danger": "Danger",
    "warning": "Warning",
    "notice": "Notice",
    "no_data": "No data",
    "silent": "Stopped",
    "learning": "Learning",
    "healthy": "Healthy",
    "listening": "Listening",
}

_HERE = Path(__file__).parent
_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_STATIC = {path.name: path for path in (_HERE / "static").iterdir() if path.suffix in _TYPES}
_EDITION = hashlib.sha256(b"".join(_STATIC[name].read_bytes() for name in sorted(_STATIC))).hexdigest()[:8]
_NOTHING = "\N{EN DASH}"

router = APIRouter(include_in_schema=False)


def number(value: float | None, places: int = 0) -> str:
    return _NOTHING if value is None else f"{value:z,.{places}f}".replace("-", "\N{MINUS SIGN}")


def unit(calibration: float | None) -> str:
    return "dBFS" if calibration is None else "dB SPL"


def level(dbfs: float | None, calibration: float | None) -> str:
    if dbfs is None:
        return _NOTHING
    return f"{number(dbfs + (calibration or 0))} {unit(calibration)}".replace(" ", "\N{NO-BREAK SPACE}")


def weighted_unit(calibration: float | None) -> str:
    return "dBFS(A)" if calibration is None else "dB(A)"


def weighted(dbfs: float | None, calibration: float | None, places: int = 0) -> str:
    if dbfs is None:
        return _NOTHING
    return f"{number(dbfs + (calibration or 0), places)}\N{NO-BREAK SPACE}{weighted_unit(calibration)}"


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if 0 < minutes < 10 and rest else lasting(seconds)


def weekday(day: date) -> str:
    return f"{day:%a} {day.day} {day:%b}"


def percent(share: float | None) -> str:
    return _NOTHING if share is None else f"{share:.0%}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:]


def standing(sensor: Any) -> str:
    """Its key in `STATES`."""
    is_heard = sensor.state in ("alarm", "healthy", "listening")
    return str(sensor.severity if is_heard and sensor.severity != "none" else sensor.state)


def sound(label: str) -> str:
    return label.replace("_", " ")


templates = Environment(
    loader=ChoiceLoader(
        [
            FileSystemLoader(_HERE / "templates"),
            PrefixLoader({"phone": FileSystemLoader(_HERE.parent / "phone" / "templates")}),
        ]
    ),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
templates.filters |= {
    each.__name__: each
    for each in (number, unit, level, size, percent, counted, sentence, sound, lasting, standing)
}
templates.filters |= {each.__name__: each for each in (weighted, weighted_unit, duration, weekday)}
templates.globals |= {"STATES": STATES, "edition": _EDITION, "as_shown": as_shown}


def relinked(request: Request, /, **changes: object) -> str:
    """This page with some of its query changed. None takes a field away."""
    query = {name: value for name, value in {**request.query_params, **changes}.items() if value}
    return f"{request.url.path}?{urlencode(query)}".rstrip("?")


def render(
    request: Request, caller: Caller | None, template: str, /, status: int = 200, **values: Any
) -> HTMLResponse:
    shared = {
        "caller": caller,
        "may_act": caller is not None and caller.scope == "admin",
        "csrf_field": hidden_fields(request, caller.csrf if caller else ""),
        "clock": clock_of(request),
        "path": request.url.path,
        "link": partial(relinked, request),
        "server_troubles": troubles_of(request) if caller else [],
        "simulated": (database_of(request).folder / SIMULATED_FILE).exists(),
    }
    return HTMLResponse(templates.get_template(template).render(shared | values), status)


def attachment(title: str, ending: str) -> dict[str, str]:
    """The header that names a download. Programs that do not know RFC 8187 get the name in ASCII."""
    name = "-".join(re.findall(r"[^\W_]+", title)) + f".{ending}"
    plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    return {"Content-Disposition": f"attachment; filename=\"{plain}\"; filename*=UTF-8''{quote(name)}"}


@router.get("/static/{name}")
def static_file(name: str) -> FileResponse:
    if (path := _STATIC.get(name)) is None:
        raise NotFoundError("there is no such file")
    return FileResponse(path, headers={"Cache-Control": "max-age=86400"}, media_type=_TYPES[path.suffix])
