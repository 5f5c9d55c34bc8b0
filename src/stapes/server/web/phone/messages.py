"""What a phone sends, and what it is told. docs/guides/phone.md specifies both."""

import hashlib
import time
from collections import Counter
from itertools import groupby
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from sqlalchemy import select

from stapes.codecs.container import Record
from stapes.errors import StapesError
from stapes.protocol import ProtocolError
from stapes.server.db.database import Database
from stapes.server.db.schema import AnyRow, clips, signed
from stapes.server.db.verdicts import ClipVerdict
from stapes.server.fleet.sensor import get_sensor
from stapes.server.ingest import store as ingest
from stapes.server.ingest.validation import Admitted, Refused, described

MAX_CLIPS = 50
MAX_PACKET_BYTES = 500
MAX_SECONDS = 10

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


class Message(BaseModel):
    model_config = ConfigDict(strict=True)

    version: Literal[1]
    key: str = Field(pattern="^[0-9a-f]{32}$")
    """The secret of one recording. Phones share a token, so this is what keeps them apart."""
    clips: list[PhoneClip] = Field([], max_length=MAX_CLIPS)
    asking: list[Sequence] = Field([], max_length=MAX_CLIPS)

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


def store(database: Database, sensor_id: int, message: Message) -> dict[str, int]:
    """How many clips are newly stored, were stored before, and are set aside."""
    now, counts = time.time(), Counter(stored=0, duplicates=0, rejected=0)
    if not message.clips:
        return counts
    with database.write() as connection:
        oldest = now - get_sensor(connection, sensor_id).created_at
        for place, some in groupby(message.clips, lambda clip: clip.place):
            outcomes = [_admit(clip, message.stream, now, oldest) for clip in some]
            admitted = [each for each in outcomes if isinstance(each, Admitted)]
            refused = [each for each in outcomes if isinstance(each, Refused)]
            reply = ingest.store(connection, sensor_id, admitted, refused, place)
            counts.update(stored=reply.stored, duplicates=reply.duplicates, rejected=reply.rejected)
    return counts


def results(database: Database, sensor_id: int, message: Message) -> list[dict[str, Any]]:
    """What became of the clips that the message holds or asks about."""
    sequences = {*message.asking, *(clip.sequence for clip in message.clips)}
    own = (clips.c.sensor_id == sensor_id) & (clips.c.stream == signed(message.stream))
    found = select(*clips.c["sequence", "pending", "verdict", "label", "probability", "unknown"])
    with database.read() as connection:
        rows = connection.execute(found.where(own, clips.c.sequence.in_(sequences))).all()
    return [{"sequence": row.sequence, **_result(row)} for row in rows]


def _admit(clip: PhoneClip, stream: int, now: float, oldest: float) -> Admitted | Refused:
    try:
        codec, seconds = described(clip.packet)
    except StapesError as error:
        return Refused(str(error), clip.packet)
    if codec != "mel" or seconds > MAX_SECONDS:
        return Refused(f"a phone sends mel clips of up to {MAX_SECONDS} s", clip.packet)
    # A clip that seems to be from the future, or older than its sensor, waited while the clock was set.
    began = now - clip.age if clip.age is not None and 0 <= clip.age <= oldest else None
    return Admitted(Record(clip.packet, stream, clip.sequence, began, clip.start, seconds), codec, seconds)


def _result(row: AnyRow) -> dict[str, Any]:
    if row.pending:
        return {"state": "pending"}
    if row.verdict == ClipVerdict.SILENT:
        return {"state": "silent"}
    if row.label is None:
        return {"state": "unnamed"}
    if row.unknown:
        return {"state": "unknown"}
    return {"state": "named", "label": row.label, "probability": round(row.probability, 2)}
