"""What a sensor and a server say to each other. Both use this module. See docs/formats/protocol.md."""

import hashlib
import hmac
import json
import re
import secrets
from dataclasses import asdict, dataclass, field, replace
from typing import Annotated, Any, Literal, Self, TypeVar, get_args

import msgspec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from msgspec import Meta

from stapes.errors import StapesError

Kind = Literal["packets", "heartbeat", "replay"]
KINDS: tuple[Kind, ...] = get_args(Kind)
PATHS: dict[Kind, str] = {kind: f"/v1/{kind}" for kind in KINDS}
SUBSCRIPTIONS = tuple(f"$share/stapes/stapes/v1/+/{kind}" for kind in KINDS)
REPLAY_CODECS = ("mel", "opus")

MAX_BODY_BYTES: dict[Kind, int] = {"packets": 16 << 20, "heartbeat": 4096, "replay": 4 << 20}
MAX_RECORDS = 10_000
MAX_WANTED = 16
MAX_EARLIER = 64
MAX_REPLY_BYTES = 8192
MAX_INTERVAL = 31 * 86_400
MAX_TEXT = 200

_TOKEN = re.compile(r"stp_([0-9a-f]{12})_[0-9a-f]{40}")
_TOPIC = re.compile(rf"stapes/v1/([0-9a-f]{{12}})/({'|'.join(KINDS)})")
_NONCE_BYTES, _SIGNATURE_BYTES, _MAC_BYTES = 8, 64, 32
_COMPACT = json.JSONEncoder(separators=(",", ":"))
_T = TypeVar("_T")

_Count = Annotated[int, Meta(ge=0, lt=1 << 31)]
_Seconds = Annotated[float, Meta(gt=0, le=MAX_INTERVAL)]
_TokenOrStream = Annotated[str, Meta(pattern=r"\A([0-9a-f]{12}|[0-9a-f]{16})\Z")]


class ProtocolError(StapesError, ValueError):
    """A token or a message that does not follow the protocol."""


@dataclass(frozen=True)
class Token:
    """A sensor's secret. A server keeps `id`, `hash` and `public_key`, from which it cannot be recovered."""

    text: str = field(repr=False)

    def __post_init__(self) -> None:
        if not _TOKEN.fullmatch(self.text):
            raise ProtocolError("not a sensor's token, which has 57 characters and begins with stp_")

    @classmethod
    def new(cls) -> Self:
        return cls(f"stp_{secrets.token_hex(6)}_{secrets.token_hex(20)}")

    @property
    def id(self) -> str:
        return self.text[4:16]

    @property
    def hash(self) -> bytes:
        return hashlib.sha256(b"stapes/v1/hash/" + self.text.encode()).digest()

    @property
    def private_key(self) -> Ed25519PrivateKey:
        seed = hashlib.sha256(b"stapes/v1/sign/" + self.text.encode()).digest()
        return Ed25519PrivateKey.from_private_bytes(seed)

    @property
    def public_key(self) -> bytes:
        return self.private_key.public_key().public_bytes_raw()

    def matches(self, stored_hash: bytes) -> bool:
        return hmac.compare_digest(self.hash, stored_hash)


@dataclass(frozen=True)
class Heartbeat:
    interval: _Seconds
    """The longest that the sensor means to stay quiet, in seconds."""
    source: Annotated[str, Meta(pattern=r"\A(ok|stalled)\Z")] = "ok"
    """`ok`, or `stalled` while no sound arrives."""
    every: _Seconds | None = None
    """Seconds from clip to clip; `None` without a schedule, as when clips wait for a loud sound."""
    waiting: _Count = 0
    dropped: _Count = 0
    """Clips that the sensor has ever given up."""
    version: str = ""
    replay: tuple[str, ...] = ()
    """The codecs in which the owner lets a clip be asked for again."""
    earlier: tuple[_TokenOrStream, ...] = ()
    """The ids of other tokens, and streams, whose clips wait. The sensor asks which are its own."""

    def to_bytes(self) -> bytes:
        return _dump(asdict(self), always=("interval",))

    @classmethod
    def parse(cls, body: bytes) -> Self:
        beat = _checked(_load(body, MAX_BODY_BYTES["heartbeat"]), cls)
        replay = tuple(codec for codec in REPLAY_CODECS if codec in beat.replay)
        return replace(
            beat, version=_printable(beat.version), replay=replay, earlier=beat.earlier[:MAX_EARLIER]
        )


@dataclass(frozen=True)
class Wanted:
    """A clip that the server asks for again."""

    stream: int
    sequence: int
    codec: str


@dataclass(frozen=True)
class _WantedInJson:
    stream: Annotated[str, Meta(pattern=r"\A[0-9a-f]{16}\Z")]
    sequence: Annotated[int, Meta(ge=0, lt=1 << 32)] = 0
    codec: str = ""


@dataclass(frozen=True)
class Reply:
    time: Annotated[float, Meta(gt=0, lt=1e11)]
    """The server's clock, in Unix seconds."""
    stored: _Count = 0
    duplicates: _Count = 0
    rejected: _Count = 0
    wanted: tuple[Wanted, ...] = ()
    status: _Count = 200
    """As in HTTP, over either transport."""
    error: str = ""
    sensor: str = ""
    """The sensor's name, in reply to a heartbeat."""
    own: tuple[_TokenOrStream, ...] = ()
    """Those of a heartbeat's `earlier` that are this sensor's."""

    def to_bytes(self) -> bytes:
        wanted = [{**asdict(clip), "stream": f"{clip.stream:016x}"} for clip in self.wanted[:MAX_WANTED]]
        fields = {**vars(self), "time": round(self.time, 3), "wanted": wanted}
        fields["error"] = self.error[:MAX_TEXT]
        return _dump(fields, always=("stored", "duplicates", "rejected"))

    @classmethod
    def parse(cls, body: bytes) -> Self:
        fields = _load(body, MAX_REPLY_BYTES)
        if "status" not in fields:
            raise ProtocolError("a reply has a status")
        wanted = _checked(fields.pop("wanted", []), list[_WantedInJson])[:MAX_WANTED]
        reply = _checked(fields, cls)
        return replace(
            reply,
            wanted=tuple(
                Wanted(int(each.stream, 16), each.sequence, _printable(each.codec)) for each in wanted
            ),
            error=_printable(reply.error),
            sensor=_printable(reply.sensor),
            own=reply.own[:MAX_EARLIER],
        )


@dataclass(frozen=True)
class Envelope:
    """A sensor's message as it crosses an MQTT broker: signed, so that the token stays on the sensor."""

    token_id: str
    kind: Kind
    nonce: bytes
    body: bytes
    signature: bytes

    @classmethod
    def seal(cls, token: Token, kind: Kind, body: bytes, nonce: bytes | None = None) -> Self:
        nonce = nonce or secrets.token_bytes(_NONCE_BYTES)
        signature = token.private_key.sign(topic(token.id, kind).encode() + nonce + body)
        return cls(token.id, kind, nonce, body, signature)

    @classmethod
    def parse(cls, topic: str, payload: bytes) -> Self:
        """Nothing in the result may be trusted before `is_signed_by`."""
        named = _TOPIC.fullmatch(topic)
        body_at = _SIGNATURE_BYTES + _NONCE_BYTES
        if not named or len(payload) < body_at:
            raise ProtocolError("not a sensor's message")
        signature, nonce = payload[:_SIGNATURE_BYTES], payload[_SIGNATURE_BYTES:body_at]
        return cls(named[1], KINDS[KINDS.index(named[2])], nonce, payload[body_at:], signature)

    @property
    def topic(self) -> str:
        return topic(self.token_id, self.kind)

    @property
    def reply_topic(self) -> str:
        return topic(self.token_id, "reply")

    @property
    def payload(self) -> bytes:
        return self.signature + self.nonce + self.body

    def is_signed_by(self, public_key: bytes) -> bool:
        """Only a server asks. It has libsodium, which takes a third less time for this than OpenSSL."""
        from nacl.exceptions import BadSignatureError
        from nacl.signing import VerifyKey

        try:
            VerifyKey(public_key).verify(self.topic.encode() + self.nonce + self.body, self.signature)
        except BadSignatureError:
            return False
        return True

    def answer(self, reply: Reply, token_hash: bytes | None) -> bytes:
        """The payload for `reply_topic`. Give no hash where the id is unknown or the signature is wrong."""
        body = reply.to_bytes()
        return (self._mac(token_hash, body) if token_hash else bytes(_MAC_BYTES)) + self.nonce + body

    def read_answer(self, payload: bytes, token: Token) -> tuple[Reply, bool]:
        """The reply to this message, and whether it is proven to come from the server."""
        body_at = _MAC_BYTES + _NONCE_BYTES
        if payload[_MAC_BYTES:body_at] != self.nonce:
            raise ProtocolError("it answers another message")
        body = payload[body_at:]
        return Reply.parse(body), hmac.compare_digest(payload[:_MAC_BYTES], self._mac(token.hash, body))

    def _mac(self, token_hash: bytes, body: bytes) -> bytes:
        return hmac.digest(token_hash, self.signature + body, "sha256")


def topic(token_id: str, kind: Kind | Literal["reply"]) -> str:
    return f"stapes/v1/{token_id}/{kind}"


def _dump(fields: dict[str, Any], always: tuple[str, ...]) -> bytes:
    kept = {name: value for name, value in fields.items() if value or name in always}
    return _COMPACT.encode(kept).encode()


def _load(body: bytes, limit: int) -> dict[str, Any]:
    """A null counts as a missing key."""
    if len(body) > limit:
        raise ProtocolError(f"it is longer than {limit} bytes")
    try:
        fields = json.loads(body, object_hook=lambda each: {k: v for k, v in each.items() if v is not None})
    except (ValueError, RecursionError) as error:
        raise ProtocolError("it is not JSON") from error
    return _checked(fields, dict[str, Any])


def _checked(fields: object, kind: type[_T]) -> _T:
    try:
        return msgspec.convert(fields, kind)
    except (msgspec.ValidationError, ValueError) as error:  # The latter is for text that is not Unicode.
        raise ProtocolError(_printable(str(error))) from error


def _printable(text: str) -> str:
    """Fit for a log or a database: short, and without control characters or lone surrogates."""
    return "".join(filter(str.isprintable, text[:MAX_TEXT]))
