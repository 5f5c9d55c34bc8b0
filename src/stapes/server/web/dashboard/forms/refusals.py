"""What a person sees of a refusal: the form again if there was one, or else a page that says why."""

from contextlib import suppress
from http import HTTPStatus
from urllib.parse import unquote, urlencode, urlsplit

import msgspec
from fastapi import Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from sqlalchemy.exc import SQLAlchemyError
from starlette.concurrency import run_in_threadpool

from stapes.server.web.dashboard.forms.answers import ask
from stapes.server.web.dashboard.forms.refill import refilled
from stapes.server.web.dashboard.forms.submission import Submission, address_of, local, submission_of
from stapes.server.web.dashboard.rendering import render, sentence
from stapes.server.web.dependencies import viewer_of

_MOST_HELD_BYTES = 20_000  # Escaped, it must fit into the body of a login.
_OF_A_CONNECTION = ("type", "asgi", "http_version", "scheme", "server", "client", "root_path")


async def error_page(request: Request, status: int, message: str) -> Response:
    sent = submission_of(request)
    if status == 401:
        return await run_in_threadpool(_to_login, request, sent)
    for each in [sent] if sent else _searches(request):
        if response := await form_again(request, each, message, status):
            return response
    return await run_in_threadpool(plain_page, request, status, message)


async def form_again(
    request: Request, sent: Submission, message: str, status: int, cookie: str | None = None
) -> Response | None:
    """The form's page as it is now, with the message and what was typed. None if there is no such page."""
    path, _, query = local(sent.page).partition("?")
    cookie = request.headers.get("cookie", "") if cookie is None else cookie
    # It does not accept HTML, so that its own refusal does not come here.
    headers = [each for each in request.headers.raw if each[0] in (b"host", b"authorization")]
    scope = {name: request.scope[name] for name in _OF_A_CONNECTION if name in request.scope}
    scope |= {"method": "GET", "path": unquote(path), "query_string": query.encode()}
    answer = await ask(request.app, scope | {"headers": [*headers, (b"cookie", cookie.encode("latin-1"))]})
    if not answer.is_page:
        return None
    html = refilled(answer.body.decode(), sent, sentence(message), needs_form=request.method == "GET")
    return HTMLResponse(html, status) if html else None


def plain_page(request: Request, status: int, message: str) -> Response:
    caller = None
    with suppress(SQLAlchemyError):  # That may be the very error.
        caller = viewer_of(request)
    return render(request, caller, "error.html", status, heading=HTTPStatus(status).phrase, message=message)


def _searches(request: Request) -> list[Submission]:
    """A form that only asks, such as a search, stands on the page before or at its own address."""
    if request.method != "GET" or not request.query_params:
        return []
    typed = {name: request.query_params.getlist(name) for name in request.query_params}
    before = urlsplit(request.headers.get("referer", ""))
    pages = [local(f"{before.path}?{before.query}".removesuffix("?"))] if before.path else []
    # An address with a file's ending is a download, which may be long.
    pages += [] if "." in request.url.path else [request.url.path]
    return [Submission(page, request.url.path, typed) for page in pages]


def _to_login(request: Request, sent: Submission | None) -> Response:
    """What was typed travels through the login page, so that the server keeps nothing for a stranger."""
    if sent is None:
        back = address_of(request) if request.method == "GET" else "/"
        return RedirectResponse("/login?" + urlencode({"next": back}), 303)
    held = msgspec.json.encode(sent)
    if len(held) > _MOST_HELD_BYTES:
        held = msgspec.json.encode(Submission(sent.page, sent.action, {}, is_whole=False))
    problem = "your login had ended, so nothing was saved. Log in to return to your form"
    return render(
        request, None, "login.html", 401, next=sent.page, held=held.decode(), name="", problem=problem
    )
