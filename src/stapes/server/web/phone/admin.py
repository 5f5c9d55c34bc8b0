"""The dashboard's page on which an admin makes and revokes links."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Form, Request, Response
from fastapi.responses import RedirectResponse

from stapes.errors import StapesError
from stapes.protocol import Token
from stapes.server.access.tokens import revoke_token
from stapes.server.db.schema import AnyRow
from stapes.server.errors import status_of
from stapes.server.scoring.model_store import common_classifier
from stapes.server.web.dashboard.rendering import render
from stapes.server.web.dependencies import Admin, Db, public_url
from stapes.server.web.phone import links, tagger_files

_LINKS = f"{links.PAGE}links"

router = APIRouter(prefix=_LINKS, include_in_schema=False)


@router.get("")
def list_links(request: Request, db: Db, caller: Admin, revoked: str = "") -> Response:
    with db.read() as connection:
        link = links.get_link(connection, revoked) if revoked else None
    return _listing(request, db, caller, revoked=link if link and link.revoked_at else None)


@router.post("")
def make_link(
    request: Request,
    db: Db,
    caller: Admin,
    name: Annotated[str, Form()] = "",
    note: Annotated[str, Form()] = "",
    sends: Annotated[Literal["tags", "mel"], Form()] = "tags",
) -> Response:
    try:
        address = links.make_link(db, name, public_url(request), sound=sends == "mel", note=note)
    except StapesError as error:
        entered = {"name": name, "note": note, "sends": sends}
        return _listing(request, db, caller, status_of(error), str(error), entered=entered)
    picture = links.qr_code(address).png_data_uri(scale=links.QR_SCALE)
    shown = {"address": address, "picture": picture, "is_local": links.is_local(address)}
    with db.read() as connection:
        link = links.get_link(connection, Token(address.partition("#")[2]).id)
        download = tagger_files.download_size(connection)
    return render(request, caller, "phone/link.html", 200, link=link, download=download, **shown)


@router.post("/tagger")
def install_tagger(request: Request, db: Db, caller: Admin) -> Response:
    try:
        tagger_files.install(db)
    except StapesError as error:
        return _listing(request, db, caller, status_of(error), str(error))
    return RedirectResponse(_LINKS, 303)


@router.post("/{token_id}/revoke")
def revoke_link(db: Db, _: Admin, token_id: str) -> Response:
    with db.write() as connection:
        link = links.get_link(connection, token_id)
        revoke_token(connection, link.id)
    return RedirectResponse(f"{_LINKS}?revoked={link.id}", 303)


def _listing(
    request: Request,
    db: Db,
    caller: Admin,
    status: int = 200,
    problem: str = "",
    entered: dict[str, str] | None = None,
    revoked: "AnyRow | None" = None,
) -> Response:
    values: dict[str, Any] = {"problem": problem, "entered": entered or {}, "revoked": revoked}
    with db.read() as connection:
        values["links"] = links.live_links(connection)
        values["classifier"] = common_classifier(connection)
        values["download"] = tagger_files.download_size(connection)
    return render(request, caller, "phone/links.html", status, **values)
