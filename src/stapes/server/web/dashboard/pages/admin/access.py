"""The page on which an admin looks after users, and the tokens of programs."""

from typing import Annotated, Literal

from fastapi import APIRouter, Form, Request, Response
from fastapi.responses import RedirectResponse

from stapes.server.access import tokens, users
from stapes.server.web.api.parameters import Id
from stapes.server.web.dashboard.rendering import render
from stapes.server.web.dependencies import Admin, Db, public_url

router = APIRouter(prefix="/access", include_in_schema=False)

Name = Annotated[str, Form()]
UserScope = Annotated[users.UserScope, Form()]
TokenScope = Annotated[Literal["read", "admin", "lorawan"], Form()]


@router.get("")
def list_access(request: Request, db: Db, caller: Admin) -> Response:
    with db.read() as connection:
        everyone, listed = users.list_users(connection), tokens.list_tokens(connection)
    live = [token for token in listed if token.sensor_id is None and token.revoked_at is None]
    return render(request, caller, "access.html", users=everyone, tokens=live)


@router.post("/users")
def add_user(request: Request, db: Db, caller: Admin, name: Name = "", scope: UserScope = "read") -> Response:
    password = users.new_password()
    name = users.add_user(db, name, password, scope)
    return render(request, caller, "password.html", name=name, password=password, url=public_url(request))


@router.post("/users/{user_id}/password")
def draw_password(request: Request, db: Db, caller: Admin, user_id: Id) -> Response:
    name, password = users.name_of(db, user_id), users.new_password()
    users.set_password(db, name, password, may_add=False)
    return render(request, caller, "password.html", name=name, password=password, url=public_url(request))


@router.post("/users/{user_id}/scope")
def set_scope(db: Db, _: Admin, user_id: Id, scope: UserScope) -> Response:
    users.set_scope(db, users.name_of(db, user_id), scope)
    return RedirectResponse("/access", 303)


@router.post("/users/{user_id}/remove")
def remove_user(db: Db, _: Admin, user_id: Id) -> Response:
    users.remove_user(db, users.name_of(db, user_id))
    return RedirectResponse("/access", 303)


@router.post("/tokens")
def add_token(
    request: Request, db: Db, caller: Admin, name: Name = "", scope: TokenScope = "read"
) -> Response:
    with db.write() as connection:
        token = tokens.add_token(connection, name, scope)
    values = {"name": name.strip(), "scope": scope, "token": token, "url": public_url(request)}
    return render(request, caller, "program_token.html", 200, **values)


@router.post("/tokens/{token_id}/revoke")
def revoke_token(db: Db, _: Admin, token_id: str) -> Response:
    with db.write() as connection:
        tokens.revoke_token(connection, token_id)
    return RedirectResponse("/access", 303)
