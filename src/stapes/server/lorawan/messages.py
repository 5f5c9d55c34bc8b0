"""The JSON in which ChirpStack v4 and The Things Stack v3 pass on an uplink. Both omit empty fields."""

from datetime import UTC, datetime
from typing import Annotated, Any, NamedTuple

from pydantic import AliasPath, Base64Bytes, BaseModel, Field, TypeAdapter, ValidationError

from stapes.protocol import ProtocolError

MAX_UPLINK_BYTES = 256 << 10

_Counter = Annotated[int, Field(ge=0, lt=1 << 32)]
_Port = Annotated[int, Field(ge=0, le=255)]
_OF_UPLINKS = frozenset({"fCnt", "fPort", "data", "rxInfo", "uplink_message"})
_OBJECT = TypeAdapter(dict[str, Any])


class Uplink(NamedTuple):
    dev_eui: str
    name: str
    session: str
    """Changes when the device joins again, as its counter then starts over."""
    counter: int
    fport: int
    payload: bytes
    time: float | None
    """When it was received, by the network server's clock if that is told."""
    stated_time: float | None
    """The event's own `time`, which ChirpStack takes from a gateway."""
    encrypted: bool


def _at(default: Any, *path: str) -> Any:
    return Field(default, validation_alias=AliasPath(*path))


class _Reception(BaseModel):
    time: datetime | None = _at(None, "nsTime")


class _ChirpStack(BaseModel):
    dev_eui: str = _at("", "deviceInfo", "devEui")
    name: str = _at("", "deviceInfo", "deviceName")
    session: str = _at("", "devAddr")
    counter: _Counter = _at(0, "fCnt")
    fport: _Port = _at(0, "fPort")
    payload: Base64Bytes = _at(b"", "data")
    time: datetime | None = _at(None, "time")
    key: Any = _at(None, "joinServerContext", "appSKey")
    receptions: list[_Reception] = _at([], "rxInfo")

    @property
    def server_time(self) -> float | None:
        return min(filter(None, (_seconds(each.time) for each in self.receptions)), default=None)


class _ThingsStack(BaseModel):
    dev_eui: str = _at("", "end_device_ids", "dev_eui")
    name: str = _at("", "end_device_ids", "device_id")
    session: str = _at("", "uplink_message", "session_key_id")
    counter: _Counter = _at(0, "uplink_message", "f_cnt")
    fport: _Port = _at(0, "uplink_message", "f_port")
    payload: Base64Bytes = _at(b"", "uplink_message", "frm_payload")
    time: datetime | None = _at(None, "received_at")
    key: Any = _at(None, "uplink_message", "app_s_key")
    network_time: datetime | None = _at(None, "uplink_message", "received_at")

    @property
    def server_time(self) -> float | None:
        return _seconds(self.network_time)


def _seconds(time: datetime | None) -> float | None:
    return time.replace(tzinfo=time.tzinfo or UTC).timestamp() if time else None


def parse_uplink(body: bytes) -> Uplink | None:
    """Any other event of a device, such as a join, gives None."""
    try:
        fields = _OBJECT.validate_json(body)
    except ValidationError:
        raise ProtocolError("it is not a JSON object: set the integration's encoding to JSON") from None
    if "deviceInfo" not in fields and "end_device_ids" not in fields:
        raise ProtocolError("it is an event of neither ChirpStack v4 nor The Things Stack v3")
    try:
        event = _ChirpStack(**fields) if "deviceInfo" in fields else _ThingsStack(**fields)
    except ValidationError as error:
        first = error.errors()[0]
        raise ProtocolError(f"{'.'.join(map(str, first['loc']))}: {first['msg']}") from None
    if _OF_UPLINKS.isdisjoint(fields):
        return None
    # A gateway's clock may be unset, adrift, or 1,024 weeks behind after its GPS week number rolled over.
    stated = _seconds(event.time)
    times = event.server_time or stated, stated
    named = event.dev_eui, event.name, event.session
    return Uplink(*named, event.counter, event.fport, event.payload, *times, bool(event.key))
