"""The sensor protocol over HTTP, and LoRaWAN webhooks."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from fastapi import APIRouter, Request, Response
from sqlalchemy import Connection
from starlette.concurrency import run_in_threadpool
from starlette.types import ASGIApp, Receive, Send
from starlette.types import Scope as AsgiScope

from stapes.protocol import KINDS, PATHS, Kind, Reply
from stapes.server.access.tokens import Caller, token_caller
from stapes.server.db.schema import Scope
from stapes.server.errors import UnknownCallerError
from stapes.server.ingest import store
from stapes.server.ingest.commits import SMALL_BYTES, Outcome, Write, commit_alone
from stapes.server.links.lorawan import checked_uplink
from stapes.server.web.dependencies import NO_TOKEN, database_of, settings_of

router = APIRouter(tags=["sensors' messages"])

_Endpoint = Callable[[Request], Awaitable[Response]]
_ENDPOINTS: dict[str, _Endpoint] = {}
_SUMMARIES = {
    "packets": "Store the records of a .stapes file",
    "heartbeat": "Tell how the sensor is",
    "replay": "Send again, as sound, clips that were asked for",
}
_COUNT = {"type": "integer"}
_REPLY = {
    "status": _COUNT,
    "time": {"type": "number"},
    "stored": _COUNT,
    "duplicates": _COUNT,
    "rejected": _COUNT,
    "sensor": {"type": "string"},
    "own": {"type": "array", "items": {"type": "string"}},
}


def raw_body(media_type: str = "application/octet-stream") -> dict[str, Any]:
    """Describes a body that a route reads itself, which it does only once the caller is proven."""
    schema = {"type": "object"} if media_type.endswith("json") else {"type": "string", "format": "binary"}
    return {"requestBody": {"required": True, "content": {media_type: {"schema": schema}}}}


class Shortcut:
    """Leads messages straight to their routes. FastAPI's way there costs as much as storing a digest."""

    def __init__(self, app: ASGIApp, answer: Callable[[Request, Exception], Awaitable[Response]]) -> None:
        self.app, self._answer = app, answer

    async def __call__(self, scope: AsgiScope, receive: Receive, send: Send) -> None:
        if scope.get("method") != "POST" or (endpoint := _ENDPOINTS.get(scope["path"])) is None:
            return await self.app(scope, receive, send)
        request = Request(scope, receive)
        try:
            response = await endpoint(request)
        except tuple(request.app.exception_handlers) as error:
            response = await self._answer(request, error)
        return await response(scope, receive, send)


async def _take(
    request: Request, scope: Scope, read: Callable[[Connection, Caller, bytes], Write | Reply]
) -> Response:
    """A small message shares a commit, and its sender is proven there. Any other is read only after that."""
    database, headers = database_of(request), request.headers
    scheme, _, token = headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not token:
        raise UnknownCallerError(NO_TOKEN)

    def proven(connection: Connection) -> Caller:
        caller = token_caller(connection, token)
        caller.require(scope)
        return caller

    def prove() -> None:
        with database.read() as connection:
            proven(connection)

    def check(connection: Connection) -> Write | Reply:
        return read(connection, proven(connection), body)

    if int(headers.get("content-length", SMALL_BYTES + 1)) > SMALL_BYTES:
        await run_in_threadpool(prove)
    body = await request.body()
    if len(body) > SMALL_BYTES:
        outcome: Outcome = await run_in_threadpool(commit_alone, database, check)
    else:
        loop = asyncio.get_running_loop()
        done: asyncio.Future[Outcome] = loop.create_future()
        request.app.state.committer.put(check, lambda it: loop.call_soon_threadsafe(_settle, done, it))
        outcome = await done
    if isinstance(outcome, Exception):
        raise outcome
    return Response(outcome.to_bytes(), media_type="application/json")


def _settle(done: "asyncio.Future[Outcome]", outcome: Outcome) -> None:
    if not done.cancelled():
        done.set_result(outcome)


def _taking(kind: Kind) -> _Endpoint:
    def read(_: Connection, caller: Caller, body: bytes) -> Write:
        assert caller.sensor_id is not None
        return store.checked(caller.sensor_id, kind, body)

    async def take(request: Request) -> Response:
        return await _take(request, "sensor", read)

    return take


async def lorawan(request: Request) -> Response:
    fport = settings_of(request).enrol_fport
    return await _take(request, "lorawan", lambda reading, _, body: checked_uplink(reading, body, fport))


def _add(path: str, endpoint: _Endpoint, summary: str, is_json: bool) -> None:
    reply = {"application/json": {"schema": {"type": "object", "properties": _REPLY}}}
    body = raw_body("application/json") if is_json else raw_body()
    router.post(
        path,
        summary=summary,
        openapi_extra={**body, "security": [{"HTTPBearer": []}]},
        responses={200: {"description": "All is durably stored or set aside", "content": reply}},
    )(endpoint)
    _ENDPOINTS[path] = endpoint


for _kind in KINDS:
    _add(PATHS[_kind], _taking(_kind), _SUMMARIES[_kind], _kind == "heartbeat")
_add("/v1/lorawan", lorawan, "Take an event of ChirpStack or The Things Stack", is_json=True)
