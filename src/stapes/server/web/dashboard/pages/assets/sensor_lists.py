"""Adding many sensors from a CSV file."""

from base64 import b64encode

from fastapi import APIRouter, Request, Response, UploadFile

from stapes.server.assets import sensor_csv
from stapes.server.text import MAX_NAME, printable
from stapes.server.web.dashboard.rendering import render
from stapes.server.web.dependencies import Admin, Db, public_url

router = APIRouter(include_in_schema=False)


@router.get("/add/many")
def upload_form(request: Request, caller: Admin) -> Response:
    return _form(request, caller, [])


@router.post("/add/many")
def add_sensors(request: Request, db: Db, caller: Admin, sheet: UploadFile) -> Response:
    name = printable(sheet.filename or "the file", MAX_NAME)
    try:
        added, unused = sensor_csv.add_sensors(db, sheet.file.read(), name)
    except sensor_csv.SheetError as error:  # A list, where other forms have one message.
        return _form(request, caller, error.problems)
    tokens = _as_link(sensor_csv.tokens_csv(added))
    return render(
        request,
        caller,
        "assets/added.html",
        added=added,
        unused=unused,
        tokens=tokens,
        url=public_url(request),
    )


def _form(request: Request, caller: Admin, problems: list[str]) -> Response:
    values = {"example": sensor_csv.EXAMPLE, "download": _as_link(sensor_csv.EXAMPLE), "problems": problems}
    status = 400 if problems else 200
    return render(request, caller, "assets/add_many.html", status, most=sensor_csv.MAX_ROWS, **values)


def _as_link(table: str) -> str:
    """The file is in the page itself, so the server keeps no token to hand out. Excel needs the BOM."""
    return f"data:text/csv;base64,{b64encode(table.encode('utf-8-sig')).decode()}"
