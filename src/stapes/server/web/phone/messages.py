"""What a phone sends, and what it is told. docs/formats/phone-protocol.md specifies both."""

import hashlib
import time
from collections import Counter
from contextlib import suppress
from itertools import groupby
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from sqlalchemy import ColumnElement, func, select

from stapes.codecs.container import Record
from stapes.codecs.registry import packet_class
from stapes.codecs.tags import TagsCodec
from stapes.errors import PacketError, StapesError
from stapes.protocol import ProtocolError
from stapes.server.db.database import Database
from stapes.server.db.schema import AnyRow, clips, sensors, signed
from stapes.server.db.verdicts import ClipVerdict
from stapes.server.errors import ForbiddenError
from stapes.server.ingest import store as ingest
from stapes.server.ingest.validation import Admitted, Refused, described
from stapes.server.places.place_sums import withdraw
from stapes.server.web.phone import links
from stapes.tasks.listen import report
from stapes.util.units import DAY

MAX_CLIPS = 50
MAX_PACKET_BYTES = 500
MAX_SECONDS = 10
CREDIBLE_AGE = 90 * DAY
"""A clip may be this old, or as old as the first sensor of phones, since it may come on a later link."""

_PHONES = sensors.c.kind == "phone"

Sequence = Annotated[int, Field(ge=0, lt=1 << 32)]
Place = tuple[Annotated[float, Field(ge=-90, le=90)], Annotated[float, Field(ge=-180, le=180)]]


class PhoneClip(BaseModel):
    model_config = ConfigDict(strict=True, allow_inf_nan=False, val_json_bytes="base64")

    sequence: Sequence
    packet: bytes = Field(min_length=1, max_length=MAX_PACKET_BYTES)
    start: float = Field(ge=0, le=1e8)
    age: float | None = None
    """Seconds from the clip's beginning to the message. So a phone's clock may be wrong."""
    place: Place | None = None


class _Keyed(BaseModel):
    model_config = ConfigDict(strict=True)

    version: Literal[1]
    key: str = Field(pattern="^[0-9a-f]{32}$")
    """The secret of one recording. Phones share a token, so this is what keeps them apart."""

    @classmethod
    def parse(cls, body: bytes) -> Self:
        try:
            return cls.model_validate_json(body)
        except ValidationError as error:
            first = error.errors()[0]
            raise ProtocolError(f"{'.'.join(map(str, first['loc'])) or 'the body'}: {first['msg']}") from None

    @property
    def stream(self) -> int:
        """One-way, since exports show streams."""
        return int.from_bytes(hashlib.sha256(f"stapes/v1/phone/{self.key}".encode()).digest()[:8])


class Message(_Keyed):
    clips: list[PhoneClip] = Field([], max_length=MAX_CLIPS)
    asking: list[Sequence] = Field([], max_length=MAX_CLIPS)


class Withdrawal(_Keyed):
    sequences: list[Sequence] = Field(max_length=MAX_CLIPS)


def store(database: Database, link: AnyRow, message: Message) -> dict[str, int]:
    """How many clips are newly stored, were stored before, and are set aside."""
    now, counts = time.time(), Counter(stored=0, duplicates=0, rejected=0)
    # Refused whole and not set aside, so that the server keeps no sound, and the phone keeps its clips.
    if not link.takes_sound and not all(_is_tags(clip.packet) for clip in message.clips):
        raise ForbiddenError("this link takes only tags packets, and no sound")
    if not message.clips:
        return counts
    with database.write() as connection:
        first_added = connection.scalar(select(func.min(sensors.c.created_at)).where(_PHONES))
        oldest = max(CREDIBLE_AGE, now - (first_added or now))
        elsewhere = select(clips.c.sequence, clips.c.packet).where(clips.c.sensor_id != link.sensor_id)
        found = connection.execute(elsewhere.where(_own(message, [clip.sequence for clip in message.clips])))
        known = {(sequence, packet) for sequence, packet in found}
        fresh = [clip for clip in message.clips if (clip.sequence, clip.packet) not in known]
        counts.update(duplicates=len(message.clips) - len(fresh))
        for place, some in groupby(fresh, lambda clip: clip.place):
            outcomes = [_admit(clip, message.stream, now, oldest) for clip in some]
            admitted = [each for each in outcomes if isinstance(each, Admitted)]
            refused = [each for each in outcomes if isinstance(each, Refused)]
            reply = ingest.store(connection, link.sensor_id, admitted, refused, place)
            counts.update(stored=reply.stored, duplicates=reply.duplicates, rejected=reply.rejected)
        links.note_use(connection, link.id)
    return counts


def withdraw_places(database: Database, withdrawal: Withdrawal) -> None:
    with database.write() as connection:
        withdraw(connection, _own(withdrawal, withdrawal.sequences))


def results(database: Database, message: Message) -> list[dict[str, Any]]:
    """What became of the clips that the message holds or asks about."""
    its = _own(message, [*message.asking, *(clip.sequence for clip in message.clips)])
    with database.read() as connection:
        rows = connection.execute(select(clips, sensors.c.calibration).join(sensors).where(its)).all()
    return [{"sequence": row.sequence, **_result(row)} for row in rows]


def _own(body: _Keyed, sequences: list[int]) -> ColumnElement[bool]:
    """A recording's clips, on whichever link they came: the key proves whose they are."""
    of_phones = clips.c.sensor_id.in_(select(sensors.c.id).where(_PHONES).correlate(None))
    return of_phones & (clips.c.stream == signed(body.stream)) & clips.c.sequence.in_(sequences)


def _is_tags(packet: bytes) -> bool:
    try:
        return packet_class(packet) is TagsCodec
    except StapesError:
        return False


def _admit(clip: PhoneClip, stream: int, now: float, oldest: float) -> Admitted | Refused:
    try:
        codec, seconds = described(clip.packet)
    except StapesError as error:
        return Refused(str(error), clip.packet)
    if codec not in ("tags", "mel") or seconds > MAX_SECONDS:
        return Refused(f"a phone sends tags or mel clips of up to {MAX_SECONDS} s", clip.packet)
    # A clip that seems to be from the future, or impossibly old, waited while the clock was set.
    began = now - clip.age if clip.age is not None and 0 <= clip.age <= oldest else None
    return Admitted(Record(clip.packet, stream, clip.sequence, began, clip.start, seconds), codec, seconds)


def _result(row: AnyRow) -> dict[str, Any]:
    if row.pending:
        return {"state": "pending"}
    if row.verdict == ClipVerdict.SILENT:
        return {"state": "silent"}
    result: dict[str, Any] = {"state": "unnamed"}
    if row.codec == "tags":
        with suppress(PacketError):
            heard = report(TagsCodec().decode(row.packet), row.calibration or 0)
            result = {"state": "unknown", "laeq": heard.laeq, "calibrated": row.calibration is not None}
    if row.label is not None and not row.unknown:
        return result | _named(row.label, row.probability or 1)  # A corrected label has none.
    return {**result, "state": "unknown"} if row.unknown else result


def _named(label: str, probability: float) -> dict[str, Any]:
    return {"state": "named", "label": label, "probability": round(probability, 2)}
