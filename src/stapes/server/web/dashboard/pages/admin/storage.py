"""The page on which an admin sees the database grow, and chooses how long it keeps clips and sound."""

import time
from typing import Annotated

from fastapi import APIRouter, Form, Request, Response
from fastapi.responses import RedirectResponse

from stapes.server.storage.growth import growth_of
from stapes.server.storage.retention import (
    ALWAYS_KEPT,
    Retention,
    loss_from,
    parse_days,
    retention_of,
    set_retention,
)
from stapes.server.web.dashboard.rendering import render
from stapes.server.web.dependencies import Admin, Db

router = APIRouter(prefix="/storage", include_in_schema=False)

Days = Annotated[str, Form()]


@router.get("")
def storage_page(request: Request, db: Db, caller: Admin) -> Response:
    with db.read() as connection:
        retention = retention_of(connection)
    return render(
        request,
        caller,
        "storage.html",
        growth=growth_of(db, time.time()),
        retention=retention,
        kept=ALWAYS_KEPT,
    )


@router.get("/retention")
def confirm_retention(request: Request, db: Db, caller: Admin, clips: str = "", sound: str = "") -> Response:
    retention = Retention(parse_days(clips), parse_days(sound))
    with db.read() as connection:
        loss = loss_from(connection, retention, time.time())
    return render(request, caller, "retention.html", retention=retention, loss=loss, kept=ALWAYS_KEPT)


@router.post("/retention")
def choose_retention(db: Db, _: Admin, clips: Days = "", sound: Days = "") -> Response:
    set_retention(db, Retention(parse_days(clips), parse_days(sound)))
    return RedirectResponse("/storage", 303)
