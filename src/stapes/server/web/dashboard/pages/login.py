"""Logging in and out, and changing one's own password."""

from typing import Annotated

import msgspec
from fastapi import APIRouter, Form, Request, Response
from fastapi.responses import RedirectResponse
from starlette.concurrency import run_in_threadpool

from stapes.errors import SettingError
from stapes.server.access import users
from stapes.server.errors import ForbiddenError, TooOftenError, UnknownCallerError
from stapes.server.web import dependencies
from stapes.server.web.dashboard.forms.refusals import form_again
from stapes.server.web.dashboard.forms.submission import Submission, local
from stapes.server.web.dashboard.rendering import render

router = APIRouter(include_in_schema=False)

Field = Annotated[str, Form()]
_NOT_SAVED = "nothing was saved yet, since your login had ended. Check the form, and send it again"


@router.get("/login")
def login_form(request: Request, next: str = "/") -> Response:
    return render(request, None, "login.html", next=local(next), held="", name="", problem="")


@router.post("/login")
async def log_in(
    request: Request, name: Field = "", password: Field = "", next: Field = "/", held: Field = ""
) -> Response:
    """`held` is a form that was sent after the last login had ended. It is shown again, and not sent."""
    response = RedirectResponse(local(next), 303)
    try:
        await run_in_threadpool(dependencies.start_session, request, response, name, password)
    except (UnknownCallerError, TooOftenError) as error:
        values = {"next": local(next), "held": held, "name": name, "problem": str(error)}
        return await run_in_threadpool(render, request, None, "login.html", error.status, **values)
    try:
        sent = msgspec.json.decode(held, type=Submission)
    except msgspec.DecodeError:
        return response
    cookie = response.headers["set-cookie"]
    cookies = f"{request.headers.get('cookie', '')}; {cookie.partition(';')[0]}"
    page = await form_again(request, sent, _NOT_SAVED, 200, cookies) or response
    page.headers["set-cookie"] = cookie
    return page


@router.post("/logout")
def log_out(request: Request, _: dependencies.Reader) -> Response:
    response = RedirectResponse("/login", 303)
    dependencies.end_session(request, response)
    return response


@router.get("/account")
def account_form(request: Request, caller: dependencies.Reader, changed: bool = False) -> Response:
    return render(request, caller, "account.html", changed=changed, shortest=users.SHORTEST_PASSWORD)


@router.post("/account")
def change_password(
    request: Request,
    db: dependencies.Db,
    caller: dependencies.Reader,
    old_password: Field = "",
    new_password: Field = "",
    repeated_password: Field = "",
) -> Response:
    if caller.token_id:
        raise ForbiddenError("a token has no password")
    if new_password != repeated_password:
        raise SettingError("the two new passwords differ")
    users.check_password(db, caller.name, old_password, request.client.host if request.client else "")
    users.set_password(
        db, caller.name, new_password, may_add=False, kept=dependencies.session_secret(request)
    )
    return RedirectResponse("/account?changed=1", 303)
