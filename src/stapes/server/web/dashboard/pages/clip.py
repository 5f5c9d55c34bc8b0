"""One clip: what was found in it, its picture, and its sound if it has any."""

from typing import Any

from fastapi import APIRouter, Request, Response
from sqlalchemy import Connection, select

from stapes.codecs.container import is_triggered
from stapes.codecs.tags import TagsCodec
from stapes.errors import StapesError
from stapes.server.db.blocks.encoding import Clip
from stapes.server.db.clip_rows import SOUNDLESS
from stapes.server.db.clip_search import Order, find_clips, require_clip, sort_key
from stapes.server.db.schema import AnyRow, alarms, contacts, models, replays, stream_text, unsigned
from stapes.server.errors import GoneError
from stapes.server.fleet.sensor import get_sensor
from stapes.server.web.api.parameters import Id
from stapes.server.web.dashboard import playback
from stapes.server.web.dashboard.charts.spectrum import compare
from stapes.server.web.dashboard.decode_process import decoded
from stapes.server.web.dashboard.pages.survey.labels import correcting
from stapes.server.web.dashboard.rendering import render
from stapes.server.web.dependencies import Admin, Db, Reader
from stapes.tasks.listen import report

router = APIRouter(include_in_schema=False)

_MOST_TAGS = 10
_NEIGHBOURS: dict[str, Order] = {"earlier": "newest", "later": "oldest"}


@router.get("/clips/{clip_id}")
def clip_page(request: Request, db: Db, caller: Reader, clip_id: Id) -> Response:
    with db.read() as connection:
        clip, replay = _clip(connection, clip_id)
        sensor = get_sensor(connection, clip.sensor_id)
        heartbeat = connection.scalar(select(contacts.c.heartbeat).where(contacts.c.sensor_id == sensor.id))
        values: dict[str, Any] = {"replay": replay}
        for name, order in _NEIGHBOURS.items():
            beside = find_clips(connection, sensor.id, 1, order=order, after=sort_key(order)(clip))
            values[name] = beside[0].id if beside else None
        named = (alarms.c.id == clip.alarm_id) & (alarms.c.diagnosis == clip.diagnosis)
        values["evidence"] = connection.scalar(select(alarms.c.evidence).where(named))
        values |= correcting(connection, clip)
        # A revised model is deleted when the next takes its place.
        model_id = connection.scalar(select(models.c.id).where(models.c.id == clip.model_id))
    cache = request.app.state.models
    values |= {"picture": None, "problem": "", "comparison": None, "tags": ()}
    values["holds_sound"] = clip.codec not in SOUNDLESS
    values["triggered"] = sensor.triggered or is_triggered(unsigned(clip.stream))
    try:
        if caller.scope == "admin" and (packet := _best_packet(clip, replay)):  # A picture gives sound too.
            values["picture"] = decoded(cache, playback.picture, packet)
        if clip.codec == "tags":
            values["tags"] = report(TagsCodec().decode(clip.packet)).tags[:_MOST_TAGS]
    except StapesError as error:
        values["problem"] = str(error)
    if clip.packet and (clip.model_id or clip.codec == "digest"):
        values["comparison"] = compare(cache, model_id or sensor.model_id, clip.packet, sensor.calibration)
    values |= {"replayable": bool((heartbeat or {}).get("replay")), "range_db": playback.RANGE_DB}
    return render(
        request, caller, "clip.html", clip=clip, sensor=sensor, stream=stream_text(clip.stream), **values
    )


@router.get("/clips/{clip_id}/sound.wav")
def clip_sound(request: Request, db: Db, _: Admin, clip_id: Id) -> Response:
    with db.read() as connection:
        packet = _best_packet(*_clip(connection, clip_id))
    if not packet:
        raise GoneError(f"the sound of clip {clip_id} has been deleted or set aside")
    sound = decoded(request.app.state.models, playback.wave_file, packet)
    return playback.RangedResponse(sound, media_type="audio/wav")


def _clip(connection: Connection, clip_id: int) -> "tuple[Clip, AnyRow | None]":
    """With the request for its replay."""
    clip = require_clip(connection, clip_id, whole=True)
    return clip, connection.execute(select(replays).where(replays.c.clip_id == clip_id)).first()


def _best_packet(clip: Clip, replay: "AnyRow | None") -> bytes:
    return bytes((replay and replay.packet) or clip.packet)
