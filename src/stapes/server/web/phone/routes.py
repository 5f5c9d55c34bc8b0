"""The volunteer's page, which is open to all, and the routes that its token opens."""

import asyncio
import gzip
import hashlib
import json
import time
from functools import cache
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Depends, FastAPI, Request, Response
from fastapi.responses import RedirectResponse
from starlette.concurrency import run_in_threadpool

from stapes.server.db.schema import AnyRow
from stapes.server.errors import NotFoundError
from stapes.server.text import printable
from stapes.server.web.dependencies import Bearer, Db, Phone
from stapes.server.web.phone import admin, links, messages, tagger_files
from stapes.server.web.phone.links import PAGE
from stapes.server.web.phone.rate_limit import Allowance

STATIC = Path(__file__).parent / "static"
LABEL_WAITS = (0.3, 0.3, 0.6, 0.8)
"""A reply waits this long for its labels, which saves the phone a second request."""

_INDEX, _WORKER = "index.html", "offline.js"
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".wasm": "application/wasm"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; script-src 'self' blob: 'wasm-unsafe-eval'; "
    "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
    "Vary": "Accept-Encoding",
}

_router = APIRouter(prefix=PAGE.rstrip("/"), include_in_schema=False)


def install(app: FastAPI) -> None:
    app.state.phone_allowance = Allowance()
    app.include_router(_router)
    app.include_router(admin.router)


def _spend(request: Request, link: AnyRow, clips: int) -> None:
    allowance: Allowance = request.app.state.phone_allowance
    allowance.spend(link.id, request.client.host if request.client else "", clips, time.monotonic())


async def _link(request: Request, db: Db, caller: Phone) -> AnyRow:
    """The caller's link. Each request counts as one clip."""

    def read() -> AnyRow:
        with db.read() as connection:
            return links.get_link(connection, str(caller.token_id))

    link = await run_in_threadpool(read)
    _spend(request, link, 1)
    return link


Link = Annotated[Any, Depends(_link)]


@_router.post("/clips")
async def take_clips(request: Request, db: Db, link: Link) -> dict[str, Any]:
    message = messages.Message.parse(await request.body())
    _spend(request, link, max(len(message.clips) - 1, 0))
    counts = await run_in_threadpool(messages.store, db, link, message)
    for wait in LABEL_WAITS if counts["stored"] else [0]:
        await asyncio.sleep(wait)
        results = await run_in_threadpool(messages.results, db, message)
        if all(result["state"] != "pending" for result in results):
            break
    return {**counts, "results": results}


@_router.post("/withdrawals")
async def withdraw_places(request: Request, db: Db, bearer: Bearer) -> dict[str, int]:
    """A revoked link may still do this: a survey's end takes no right from its volunteers."""
    _spend(request, await run_in_threadpool(links.proven_link, db, bearer.credentials if bearer else ""), 1)
    withdrawal = messages.Withdrawal.parse(await request.body())
    await run_in_threadpool(messages.withdraw_places, db, withdrawal)
    return {"withdrawn": len(withdrawal.sequences)}


@_router.get("/survey")
def survey(db: Db, link: Link) -> dict[str, Any]:
    with db.read() as connection:
        return {
            "name": link.name,
            "sound": bool(link.takes_sound),
            "tagger": tagger_files.manifest(connection),
        }


@_router.get("/tagger/{sha256}")
def tagger_file(request: Request, db: Db, _: Link, sha256: str) -> Response:
    with db.read() as connection:
        packed = tagger_files.packed_file(connection, printable(sha256))
    if _takes_gzip(request):
        return Response(packed, 200, {"Content-Encoding": "gzip"}, "application/octet-stream")
    return Response(gzip.decompress(packed), media_type="application/octet-stream")


@_router.get("")
def without_slash() -> Response:
    return RedirectResponse(PAGE)


@_router.get("/")
def page(request: Request) -> Response:
    return _file(request, _INDEX)


@_router.get(f"/{_WORKER}")
def service_worker(request: Request) -> Response:
    """Not under `static/`, since a worker serves only its own folder."""
    return _file(request, _WORKER)


@_router.get("/static/{name:path}")
def static(request: Request, name: str) -> Response:
    return _file(request, name)


def _file(request: Request, name: str) -> Response:
    version, files = _files()
    if name not in files:
        raise NotFoundError("there is no such file")
    headers = {**_HEADERS, "ETag": f'W/"{version}"'}
    if request.headers.get("if-none-match") == headers["ETag"]:
        return Response(None, 304, headers)
    content, packed = files[name]
    if _takes_gzip(request):
        content, headers["Content-Encoding"] = packed, "gzip"
    return Response(content, 200, headers, _TYPES[Path(name).suffix])


def _takes_gzip(request: Request) -> bool:
    return "gzip" in request.headers.get("accept-encoding", "")


@cache
def _files() -> tuple[str, dict[str, tuple[bytes, bytes]]]:
    """Their version, and each one plain and packed. A new version makes phones renew their copy."""
    paths = (path for path in sorted(STATIC.rglob("*")) if path.suffix in _TYPES)
    files = {path.relative_to(STATIC).as_posix(): path.read_bytes() for path in paths}
    version = hashlib.sha256(b"".join(files.values())).hexdigest()[:16]
    kept = ["./", *(f"static/{name}" for name in files if name not in (_INDEX, _WORKER))]
    files[_WORKER] = f'const VERSION = "{version}", FILES = {json.dumps(kept)};\n'.encode() + files[_WORKER]
    return version, {name: (content, gzip.compress(content)) for name, content in files.items()}
