"""The dashboard's page on which an admin makes and revokes links."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Form, Request, Response
from fastapi.responses import RedirectResponse

from stapes.protocol import Token
from stapes.server.access.tokens import revoke_token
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
        values: dict[str, Any] = {"revoked": link if link and link.revoked_at else None}
        values["links"] = links.live_links(connection)
        values["classifier"] = common_classifier(connection)
        values["download"] = tagger_files.download_size(connection)
    return render(request, caller, "phone/links.html", **values)


@router.post("")
def make_link(
    request: Request,
    db: Db,
    caller: Admin,
    name: Annotated[str, Form()] = "",
    note: Annotated[str, Form()] = "",
    sends: Annotated[Literal["tags", "mel"], Form()] = "tags",
) -> Response:
    address = links.make_link(db, name, public_url(request), sound=sends == "mel", note=note)
    picture = links.qr_code(address).png_data_uri(scale=links.QR_SCALE)
    shown = {"address": address, "picture": picture, "is_local": links.is_local(address)}
    with db.read() as connection:
        link = links.get_link(connection, Token(address.partition("#")[2]).id)
        download = tagger_files.download_size(connection)
    return render(request, caller, "phone/link.html", 200, link=link, download=download, **shown)


@router.post("/tagger")
def install_tagger(db: Db, _: Admin) -> Response:
    tagger_files.install(db)
    return RedirectResponse(_LINKS, 303)


@router.post("/{token_id}/revoke")
def revoke_link(db: Db, _: Admin, token_id: str) -> Response:
    with db.write() as connection:
        link = links.get_link(connection, token_id)
        revoke_token(connection, link.id)
    return RedirectResponse(f"{_LINKS}?revoked={link.id}", 303)
