"""What a route declares to get the database and a proven caller."""

import hmac
from contextlib import suppress
from typing import Annotated

from fastapi import Depends, Request, Response
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from starlette.concurrency import run_in_threadpool

from stapes.server.access import logbook, users
from stapes.server.access.tokens import Caller, token_caller
from stapes.server.db.database import Database
from stapes.server.db.schema import Scope
from stapes.server.errors import ForbiddenError, UnknownCallerError
from stapes.server.health.watchdog import Trouble, Watchdog
from stapes.server.settings import Settings

CSRF_FIELD, CSRF_HEADER = "csrf", "X-CSRF-Token"
NO_TOKEN = "send a token, as the header Authorization: Bearer TOKEN"
SAFE_METHODS = ("GET", "HEAD")

Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]


def database_of(request: Request) -> Database:
    database: Database = request.app.state.database
    return database


def settings_of(request: Request) -> Settings:
    settings: Settings = request.app.state.settings
    return settings


def troubles_of(request: Request) -> list[Trouble]:
    watchdog: Watchdog = request.app.state.watchdog
    return watchdog.troubles


def public_url(request: Request) -> str:
    """How others reach the server, without a slash at its end."""
    return settings_of(request).public_url or str(request.base_url).rstrip("/")


def start_session(request: Request, response: Response, name: str, password: str) -> None:
    """Check the password and set the cookie. It blocks, so call it from a plain `def` route."""
    address = request.client.host if request.client else ""
    response.set_cookie(
        _cookie(request),
        users.log_in(database_of(request), name, password, address),
        max_age=users.SESSION_SECONDS,
        httponly=True,
        samesite="lax",
        secure=request.url.scheme == "https",
    )


def session_secret(request: Request) -> str:
    return request.cookies.get(_cookie(request), "")


def viewer_of(request: Request) -> Caller | None:
    """Who is logged in, if anyone is."""
    with suppress(UnknownCallerError), database_of(request).read() as connection:
        return users.session_caller(connection, session_secret(request))
    return None


def end_session(request: Request, response: Response) -> None:
    users.log_out(database_of(request), session_secret(request))
    response.delete_cookie(_cookie(request))


class Needs:
    """A dependency that gives the caller, who must have one of these scopes."""

    def __init__(self, *scopes: Scope) -> None:
        self.scopes = scopes

    async def __call__(self, request: Request, bearer: Bearer) -> Caller:
        caller = await run_in_threadpool(self._identify, request, bearer)
        caller.require(*self.scopes)
        logbook.acting.set(caller.name)
        if caller.csrf and request.method not in SAFE_METHODS:
            sent = request.headers.get(CSRF_HEADER) or (await request.form()).get(CSRF_FIELD)
            if not hmac.compare_digest(str(sent).encode(errors="replace"), caller.csrf.encode()):
                raise ForbiddenError(
                    "nothing was saved, since the form is from an earlier login: send it again"
                )
        return caller

    def _identify(self, request: Request, bearer: HTTPAuthorizationCredentials | None) -> Caller:
        with database_of(request).read() as connection:
            if bearer:
                return token_caller(connection, bearer.credentials)
            if "admin" not in self.scopes:
                raise UnknownCallerError(NO_TOKEN)
            return users.session_caller(connection, session_secret(request))


def _cookie(request: Request) -> str:
    """Browsers share cookies between the ports of a host, so each installation has its own name."""
    return f"stapes_{database_of(request).identity}"


async def _database(request: Request) -> Database:
    return database_of(request)


Db = Annotated[Database, Depends(_database)]
Reader = Annotated[Caller, Depends(Needs("read", "admin"))]
Admin = Annotated[Caller, Depends(Needs("admin"))]
Phone = Annotated[Caller, Depends(Needs("phone"))]
