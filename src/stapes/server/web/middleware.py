"""What holds for every request: a limit on its body, no writes from other sites, and safe headers."""

import re
import time

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from stapes.protocol import MAX_BODY_BYTES, PATHS, Reply
from stapes.server.air.tables import MAX_FILE_BYTES
from stapes.server.assets import sensor_csv
from stapes.server.lorawan.messages import MAX_UPLINK_BYTES
from stapes.server.web.dependencies import SAFE_METHODS

MAX_MODEL_BYTES = 256 << 20
MAX_OTHER_BYTES = 64 << 10

# By the start of the path. These routes must prove their caller before they read the body.
_BODY_LIMITS = {
    **{PATHS[kind]: limit for kind, limit in MAX_BODY_BYTES.items()},
    "/v1/lorawan": MAX_UPLINK_BYTES,
    "/api/v1/models": MAX_MODEL_BYTES,
    "/api/v1/air/csv": MAX_FILE_BYTES,
    "/air/import": MAX_FILE_BYTES + MAX_OTHER_BYTES,
    "/api/v1/sensor-lists": sensor_csv.MAX_BYTES,
    "/add/many": sensor_csv.MAX_BYTES + MAX_OTHER_BYTES,
}
_LIMITED = re.compile("|".join(map(re.escape, _BODY_LIMITS)))
CONTENT_POLICY = (
    "default-src 'self'; img-src 'self' data:; style-src 'self' 'unsafe-inline'; "
    "base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
)
# A response may set its own instead.
_HEADERS = {
    "Content-Security-Policy": CONTENT_POLICY,
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_RAW_HEADERS = Headers(_HEADERS).raw


def refusal(request: Request, status: int, message: str) -> Response:
    """A sensor gets the protocol's reply, and every other program `{"error": ...}`."""
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else None
    if request.scope["path"].startswith("/v1/"):
        reply = Reply(time.time(), status=status, error=message)
        return Response(reply.to_bytes(), status, headers, media_type="application/json")
    return JSONResponse({"error": message}, status, headers)


def _too_large(limit: int) -> str:
    return f"the body is over the limit of {limit:,} bytes"


class Guard:
    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        headers, path = dict(scope["headers"]), scope["path"]
        limit = _BODY_LIMITS[start[0]] if (start := _LIMITED.match(path)) else MAX_OTHER_BYTES
        received = 0

        async def counted() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > limit:
                raise HTTPException(413, _too_large(limit))
            return message

        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                named = dict(sent := message.get("headers", ()))
                message["headers"] = [*sent, *[each for each in _RAW_HEADERS if each[0] not in named]]
            await send(message)

        app = self.app
        if int(headers.get(b"content-length", 0)) > limit:
            app = refusal(Request(scope), 413, _too_large(limit))
        elif scope["method"] not in SAFE_METHODS and headers.get(b"sec-fetch-site") in (
            b"cross-site",
            b"same-site",
        ):
            app = refusal(Request(scope), 403, "another site's page may not change anything here")
        return await app(scope, counted, with_headers)
