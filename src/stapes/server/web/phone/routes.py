"""The volunteer's page, which is open to all, and the one route that its token opens."""

import asyncio
import gzip
import hashlib
import json
import time
from functools import cache
from pathlib import Path
from typing import Any

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.responses import RedirectResponse
from starlette.concurrency import run_in_threadpool

from stapes.server.errors import NotFoundError
from stapes.server.web.dependencies import Db, Phone
from stapes.server.web.phone import admin, messages
from stapes.server.web.phone.links import PAGE
from stapes.server.web.phone.rate_limit import Allowance

STATIC = Path(__file__).parent / "static"
LABEL_WAITS = (0.3, 0.3, 0.6, 0.8)
"""A reply waits this long for its labels, which saves the phone a second request."""

_INDEX, _WORKER = "index.html", "offline.js"
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".wasm": "application/wasm"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; script-src 'self' 'wasm-unsafe-eval'; img-src data:; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
    "Vary": "Accept-Encoding",
}

_router = APIRouter(prefix=PAGE.rstrip("/"), include_in_schema=False)


def install(app: FastAPI) -> None:
    app.state.phone_allowance = Allowance()
    app.include_router(_router)
    app.include_router(admin.router)


@_router.post("/clips")
async def take_clips(request: Request, db: Db, caller: Phone) -> dict[str, Any]:
    assert caller.sensor_id is not None
    address = request.client.host if request.client else ""
    allowance: Allowance = request.app.state.phone_allowance
    allowance.spend(str(caller.token_id), address, 1, time.monotonic())
    message = messages.Message.parse(await request.body())
    allowance.spend(str(caller.token_id), address, max(len(message.clips) - 1, 0), time.monotonic())
    counts = await run_in_threadpool(messages.store, db, caller.sensor_id, message)
    for wait in LABEL_WAITS if counts["stored"] else [0]:
        await asyncio.sleep(wait)
        results = await run_in_threadpool(messages.results, db, caller.sensor_id, message)
        if all(result["state"] != "pending" for result in results):
            break
    return {**counts, "results": results}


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


@_router.get("/static/{name}")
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
    if "gzip" in request.headers.get("accept-encoding", ""):
        content, headers["Content-Encoding"] = packed, "gzip"
    return Response(content, 200, headers, _TYPES[Path(name).suffix])


@cache
def _files() -> tuple[str, dict[str, tuple[bytes, bytes]]]:
    """Their version, and each one plain and packed. A new version makes phones renew their copy."""
    files = {path.name: path.read_bytes() for path in sorted(STATIC.iterdir()) if path.suffix in _TYPES}
    version = hashlib.sha256(b"".join(files.values())).hexdigest()[:16]
    kept = ["./", *(f"static/{name}" for name in files if name not in (_INDEX, _WORKER))]
    files[_WORKER] = f'const VERSION = "{version}", FILES = {json.dumps(kept)};\n'.encode() + files[_WORKER]
    return version, {name: (content, gzip.compress(content)) for name, content in files.items()}
