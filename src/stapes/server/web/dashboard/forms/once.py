"""A form takes effect once. Sent again, by a reload or a double click, it gets the first answer.

A page that answers a form gets an address of its own, so that reloading it sends nothing.
"""

import hashlib
import time
from typing import Annotated

import anyio
import msgspec
from fastapi import APIRouter, Path, Request, Response
from fastapi.responses import RedirectResponse
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import FormData
from starlette.types import ASGIApp, Receive, Scope, Send

from stapes.server.access import submissions
from stapes.server.errors import ConflictError, GoneError
from stapes.server.web.dashboard.forms.answers import Answer, ask, giving
from stapes.server.web.dashboard.forms.submission import ID_FIELD, Submission
from stapes.server.web.dependencies import Db, Reader, database_of, session_secret, viewer_of
from stapes.server.web.middleware import MAX_OTHER_BYTES

PATIENCE_SECONDS = 120
_PAUSE_SECONDS = 0.2
_FORM_TYPES = ("application/x-www-form-urlencoded", "multipart/form-data")
_NOT_GUARDED = ("/v1/", "/api/", "/login", "/logout")

router = APIRouter(include_in_schema=False)


class SubmitOnce:
    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") != "POST" or scope["path"].startswith(_NOT_GUARDED):
            return await self.app(scope, receive, send)
        request = Request(scope, receive)
        if not request.headers.get("content-type", "").startswith(_FORM_TYPES):
            return await self.app(scope, receive, send)
        if _is_large(request) and not await run_in_threadpool(viewer_of, request):
            return await self.app(scope, receive, send)  # Which proves the caller before it reads an upload.
        try:
            response = await self._respond(request)
        except Exception as error:  # The application's own handlers lie further in.
            handlers = request.app.exception_handlers
            if not (known := [kind for kind in type(error).__mro__ if kind in handlers]):
                raise
            response = await handlers[known[0]](request, error)
        return await response(scope, giving(b""), send)

    async def _respond(self, request: Request) -> Response:
        database, secret, body = database_of(request), session_secret(request), await request.body()
        async with request.form() as form:
            if ID_FIELD in form:
                request.state.submission = Submission.of(request.url.path, form)
            if ID_FIELD not in form or not secret or not await run_in_threadpool(viewer_of, request):
                return (await ask(self.app, request.scope, body)).response()
            submission_id = submissions.id_of(secret, await _content(request.url.path, form))

        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (stored := await run_in_threadpool(submissions.answer_to, database, secret, submission_id)):
            if await run_in_threadpool(submissions.claim, database, submission_id):
                return _leading_to(await self._carry_out(request, submission_id), submission_id)
            if time.monotonic() > deadline:
                raise ConflictError(
                    "this form was already sent, and is still being worked on, or its server stopped. "
                    "Look whether it took effect before you send it again"
                )
            await anyio.sleep(_PAUSE_SECONDS)
        return _leading_to(msgspec.msgpack.decode(stored, type=Answer), submission_id)

    async def _carry_out(self, request: Request, submission_id: str) -> Answer:
        database, answer = database_of(request), Answer()
        try:
            answer = await ask(self.app, request.scope, await request.body())
        finally:
            if answer.status >= 400:
                await run_in_threadpool(submissions.release, database, submission_id)
        if answer.status < 400:
            stored = msgspec.msgpack.encode(answer)
            await run_in_threadpool(
                submissions.finish, database, session_secret(request), submission_id, stored
            )
        return answer


def _is_large(request: Request) -> bool:
    return (
        "transfer-encoding" in request.headers
        or int(request.headers.get("content-length", 0)) > MAX_OTHER_BYTES
    )


async def _content(action: str, form: FormData) -> bytes:
    """By its fields, since a browser draws a new boundary each time that it sends a file."""
    fields = [
        (name, value if isinstance(value, str) else hashlib.sha256(await value.read()).hexdigest())
        for name, value in form.multi_items()
    ]
    return repr((action, fields)).encode()


def _leading_to(answer: Answer, submission_id: str) -> Response:
    return RedirectResponse(f"/done/{submission_id}", 303) if answer.is_page else answer.response()


@router.get("/done/{submission_id}")
def show_answer(
    request: Request, db: Db, _: Reader, submission_id: Annotated[str, Path(pattern="^[0-9a-f]{32}$")]
) -> Response:
    if (stored := submissions.answer_to(db, session_secret(request), submission_id)) is None:
        raise GoneError(submissions.NO_LONGER_SHOWN)
    return msgspec.msgpack.decode(stored, type=Answer).response()
