"""One clip: what was found in it, its picture, and its sound if it has any."""

from typing import Any

from fastapi import APIRouter, Request, Response
from sqlalchemy import Connection, select, tuple_

from stapes.codecs.container import is_triggered
from stapes.codecs.tags import TagsCodec
from stapes.errors import StapesError
from stapes.server.db.clip_rows import SOUNDLESS, missing_clip
from stapes.server.db.schema import AnyRow, alarms, clips, contacts, models, replays, stream_text, unsigned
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
_CLIP = select(
    clips,
    replays.c.packet.label("replay"),
    replays.c.codec.label("replay_codec"),
    *replays.c["requested_at", "expires_at"],
).outerjoin(replays)


@router.get("/clips/{clip_id}")
def clip_page(request: Request, db: Db, caller: Reader, clip_id: Id) -> Response:
    with db.read() as connection:
        clip = _clip(connection, clip_id)
        sensor = get_sensor(connection, clip.sensor_id)
        heartbeat = connection.scalar(select(contacts.c.heartbeat).where(contacts.c.sensor_id == sensor.id))
        others, place = (
            select(clips.c.id).where(clips.c.sensor_id == sensor.id).limit(1),
            clips.c["time", "id"],
        )
        earlier = others.where(tuple_(*place) < (clip.time, clip.id)).order_by(
            *(each.desc() for each in place)
        )
        later = others.where(tuple_(*place) > (clip.time, clip.id)).order_by(*place)
        values: dict[str, Any] = {"earlier": connection.scalar(earlier), "later": connection.scalar(later)}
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
        if caller.scope == "admin" and (clip.replay or clip.packet):  # A picture gives sound too.
            values["picture"] = decoded(cache, playback.picture, clip.replay or clip.packet)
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
        clip = _clip(connection, clip_id)
    if not (clip.replay or clip.packet):
        raise GoneError(f"the sound of clip {clip_id} has been deleted or set aside")
    sound = decoded(request.app.state.models, playback.wave_file, clip.replay or clip.packet)
    return playback.RangedResponse(sound, media_type="audio/wav")


def _clip(connection: Connection, clip_id: int) -> AnyRow:
    if (clip := connection.execute(_CLIP.where(clips.c.id == clip_id)).first()) is None:
        raise missing_clip(connection, clip_id)
    return clip
