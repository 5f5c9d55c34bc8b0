"""Logging in and out."""

import re
from typing import Annotated

from fastapi import APIRouter, Form, Request, Response
from fastapi.responses import RedirectResponse

from stapes.server.errors import TooOftenError, UnknownCallerError
from stapes.server.web import dependencies
from stapes.server.web.dashboard.rendering import render

router = APIRouter(include_in_schema=False)

Field = Annotated[str, Form()]


def _local(address: str) -> str:
    """Browsers read `//host` and `/\\host` as other sites, and drop tabs and line ends first."""
    return address if re.fullmatch(r"/(?![/\\])[!-~]*", address) else "/"


@router.get("/login")
def login_form(request: Request, next: str = "/") -> Response:
    return render(request, None, "login.html", next=_local(next), name="", problem="")


@router.post("/login")
def log_in(request: Request, name: Field = "", password: Field = "", next: Field = "/") -> Response:
    response = RedirectResponse(_local(next), 303)
    try:
        dependencies.start_session(request, response, name, password)
    except (UnknownCallerError, TooOftenError) as error:
        return render(
            request, None, "login.html", error.status, next=_local(next), name=name, problem=str(error)
        )
    return response


@router.post("/logout")
def log_out(request: Request, _: dependencies.Reader) -> Response:
    response = RedirectResponse("/login", 303)
    dependencies.end_session(request, response)
    return response
