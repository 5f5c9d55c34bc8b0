"""The sensor protocol over HTTP, and LoRaWAN webhooks."""

from collections.abc import Awaitable, Callable
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Request, Response
from starlette.concurrency import run_in_threadpool

from stapes.protocol import KINDS, PATHS, Kind, Reply
from stapes.server.access.tokens import Caller
from stapes.server.ingest import store
from stapes.server.links.lorawan import take_uplink
from stapes.server.web.dependencies import Needs, database_of, settings_of

router = APIRouter(tags=["sensors' messages"])

_Sensor = Annotated[Caller, Depends(Needs("sensor"))]
_Network = Annotated[Caller, Depends(Needs("lorawan"))]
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


def _described(summary: str, is_json: bool) -> dict[str, Any]:
    reply = {"application/json": {"schema": {"type": "object", "properties": _REPLY}}}
    return {
        "summary": summary,
        "openapi_extra": raw_body("application/json") if is_json else raw_body(),
        "responses": {200: {"description": "All is durably stored or set aside", "content": reply}},
    }


def _sent(reply: Reply) -> Response:
    return Response(reply.to_bytes(), media_type="application/json")


def _taking(kind: Kind) -> Callable[..., Awaitable[Response]]:
    async def take(request: Request, caller: _Sensor) -> Response:
        assert caller.sensor_id is not None
        body = await request.body()
        return _sent(await run_in_threadpool(store.take, database_of(request), caller.sensor_id, kind, body))

    return take


for _kind in KINDS:
    router.post(PATHS[_kind], **_described(_SUMMARIES[_kind], _kind == "heartbeat"))(_taking(_kind))


@router.post("/v1/lorawan", **_described("Take an event of ChirpStack or The Things Stack", is_json=True))
async def lorawan(request: Request, _: _Network) -> Response:
    body, enrol_fport = await request.body(), settings_of(request).enrol_fport
    return _sent(await run_in_threadpool(take_uplink, database_of(request), body, enrol_fport))
