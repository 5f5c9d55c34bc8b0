"""The dashboard's page on which an admin makes and revokes links."""

from typing import Annotated

from fastapi import APIRouter, Form, Request, Response
from fastapi.responses import RedirectResponse

from stapes.errors import StapesError
from stapes.server.access.tokens import revoke_token
from stapes.server.errors import status_of
from stapes.server.scoring.model_store import common_classifier
from stapes.server.text import tidy
from stapes.server.web.dashboard.rendering import render
from stapes.server.web.dependencies import Admin, Db, public_url
from stapes.server.web.phone import links

_LINKS = f"{links.PAGE}links"

router = APIRouter(prefix=_LINKS, include_in_schema=False)


@router.get("")
def list_links(request: Request, db: Db, caller: Admin) -> Response:
    return _listing(request, db, caller)


@router.post("")
def make_link(request: Request, db: Db, caller: Admin, name: Annotated[str, Form()] = "") -> Response:
    try:
        address = links.make_link(db, name, public_url(request))
    except StapesError as error:
        return _listing(request, db, caller, status_of(error), name, str(error))
    picture = links.qr_code(address).png_data_uri(scale=links.QR_SCALE)
    shown = {"name": tidy(name), "address": address, "picture": picture, "is_local": links.is_local(address)}
    return render(request, caller, "phone/link.html", 200, **shown)


@router.post("/{token_id}/revoke")
def revoke_link(db: Db, _: Admin, token_id: str) -> Response:
    with db.write() as connection:
        revoke_token(connection, token_id)
    return RedirectResponse(_LINKS, 303)


def _listing(
    request: Request, db: Db, caller: Admin, status: int = 200, name: str = "", problem: str = ""
) -> Response:
    with db.read() as connection:
        values = {"links": links.live_links(connection), "classifier": common_classifier(connection)}
    return render(request, caller, "phone/links.html", status, name=name, problem=problem, **values)
