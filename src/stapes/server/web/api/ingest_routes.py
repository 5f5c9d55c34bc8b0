"""The sensor protocol over HTTP, and LoRaWAN webhooks."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, NamedTuple

from fastapi import APIRouter, Request, Response
from starlette.concurrency import run_in_threadpool
from starlette.types import ASGIApp, Receive, Send
from starlette.types import Scope as AsgiScope

from stapes.protocol import KINDS, PATHS, Kind, Reply, Token
from stapes.server.access.tokens import Caller, claimed_token, proven_caller, token_caller
from stapes.server.db.database import Database
from stapes.server.db.schema import AnyRow, Scope
from stapes.server.errors import UnknownCallerError
from stapes.server.ingest import store
from stapes.server.ingest.commits import SMALL_BYTES, Outcome, Write, commit_together
from stapes.server.links.batching import Committer
from stapes.server.links.lorawan import checked_uplink
from stapes.server.web.dependencies import NO_TOKEN, database_of, settings_of

router = APIRouter(tags=["sensors' messages"])

_Endpoint = Callable[[Request], Awaitable[Response]]
_Read = Callable[[Caller, bytes], Write | Reply]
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


class _Message(NamedTuple):
    token_id: str
    token: Token
    scope: Scope
    read: _Read
    body: bytes
    done: "asyncio.Future[Outcome]"

    def check(self, row: "AnyRow | None") -> Write | Reply:
        caller = proven_caller(self.token, row)
        caller.require(self.scope)
        return self.read(caller, self.body)


def new_committer(database: Database) -> Committer[_Message]:
    return Committer(database, _hand_over)


def _hand_over(answered: list[tuple[_Message, Outcome]]) -> None:
    """The event loop is woken once for the whole commit."""
    by_loop = defaultdict(list)
    for message, outcome in answered:
        by_loop[message.done.get_loop()].append((message.done, outcome))
    for loop, its in by_loop.items():
        with suppress(RuntimeError):  # It has been closed.
            loop.call_soon_threadsafe(_settle, its)


def _settle(outcomes: list[tuple["asyncio.Future[Outcome]", Outcome]]) -> None:
    for done, outcome in outcomes:
        if not done.cancelled():
            done.set_result(outcome)


def _prove(database: Database, text: str, scope: Scope) -> None:
    with database.read() as connection:
        token_caller(connection, text).require(scope)


async def _take(request: Request, scope: Scope, read: _Read) -> Response:
    """A small message shares a commit, and its sender is proven there. Any other is read only after that."""
    headers = request.headers
    scheme, _, text = headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not text:
        raise UnknownCallerError(NO_TOKEN)
    token = claimed_token(text)
    if int(headers.get("content-length", SMALL_BYTES + 1)) > SMALL_BYTES:
        await run_in_threadpool(_prove, database_of(request), text, scope)
    body = await request.body()
    message = _Message(token.id, token, scope, read, body, asyncio.get_running_loop().create_future())
    if len(body) > SMALL_BYTES:
        outcome = (await run_in_threadpool(commit_together, database_of(request), [message])).pop()
    else:
        request.app.state.committer.put(message)
        outcome = await message.done
    if isinstance(outcome, Exception):
        try:
            raise outcome
        finally:  # As with `pop`: if a frame held the error, the body would wait to be collected.
            del outcome
    return Response(outcome.to_bytes(), media_type="application/json")


def _taking(kind: Kind) -> _Endpoint:
    def read(caller: Caller, body: bytes) -> Write:
        assert caller.sensor_id is not None
        return store.checked(caller.sensor_id, kind, body)

    async def take(request: Request) -> Response:
        return await _take(request, "sensor", read)

    return take


async def lorawan(request: Request) -> Response:
    fport = settings_of(request).enrol_fport
    return await _take(request, "lorawan", lambda _, body: checked_uplink(body, fport))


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
