"""The JSON in which ChirpStack v4 and The Things Stack v3 pass on an uplink. Both omit empty fields."""

from binascii import a2b_base64
from datetime import UTC, datetime
from typing import Annotated, Any, NamedTuple

from msgspec import UNSET, DecodeError, Meta, Struct, UnsetType, ValidationError, field, json

from stapes.protocol import ProtocolError

MAX_UPLINK_BYTES = 256 << 10

_Counter = Annotated[int, Meta(ge=0, lt=1 << 32)]
_Port = Annotated[int, Meta(ge=0, le=255)]
_NO_JSON = "it is not a JSON object: set the integration's encoding to JSON"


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


class _DeviceInfo(Struct, rename="camel"):
    dev_eui: str = ""
    device_name: str = ""


class _JoinServerContext(Struct, rename="camel"):
    app_s_key: Any = None


class _Reception(Struct, rename="camel"):
    ns_time: datetime | None = None


class _EndDeviceIds(Struct):
    dev_eui: str = ""
    device_id: str = ""


class _UplinkMessage(Struct):
    session_key_id: str = ""
    f_cnt: _Counter = 0
    f_port: _Port = 0
    frm_payload: str = ""
    app_s_key: Any = None
    received_at: datetime | None = None


class _Event(Struct, rename="camel"):
    # ChirpStack's.
    device_info: _DeviceInfo | None = None
    dev_addr: str = ""
    f_cnt: _Counter | UnsetType = UNSET
    f_port: _Port | UnsetType = UNSET
    data: str | UnsetType = UNSET
    rx_info: list[_Reception] | None = None
    time: datetime | None = None
    join_server_context: _JoinServerContext | None = None
    # The Things Stack's.
    end_device_ids: _EndDeviceIds | None = field(default=None, name="end_device_ids")
    uplink_message: _UplinkMessage | None = field(default=None, name="uplink_message")
    received_at: datetime | None = field(default=None, name="received_at")


_EVENT = json.Decoder(_Event, strict=False)  # Protobuf's JSON may give a number as text.


def parse_uplink(body: bytes) -> Uplink | None:
    """Any other event of a device, such as a join, gives None."""
    try:
        event = _EVENT.decode(body)
    except ValidationError as error:
        problem, _, place = str(error).partition(" - at `$.")
        raise ProtocolError(f"{place.rstrip('`')}: {problem}" if place else _NO_JSON) from None
    except (DecodeError, UnicodeDecodeError, RecursionError):
        raise ProtocolError(_NO_JSON) from None
    if event.device_info:
        return _of_chirpstack(event, event.device_info)
    if event.end_device_ids:
        return _of_things_stack(event, event.end_device_ids)
    raise ProtocolError("it is an event of neither ChirpStack v4 nor The Things Stack v3")


def _of_chirpstack(event: _Event, device: _DeviceInfo) -> Uplink | None:
    if event.f_cnt is event.f_port is event.data is UNSET and event.rx_info is None:
        return None
    # A gateway's clock may be unset, adrift, or 1,024 weeks behind after its GPS week number rolled over.
    heard = [when for each in event.rx_info or () if (when := _seconds(each.ns_time))]
    stated = _seconds(event.time)
    frame = event.f_cnt or 0, event.f_port or 0, _payload(event.data or "", "data")
    times = min(heard) if heard else stated, stated
    is_encrypted = bool(event.join_server_context and event.join_server_context.app_s_key)
    return Uplink(device.dev_eui, device.device_name, event.dev_addr, *frame, *times, is_encrypted)


def _of_things_stack(event: _Event, device: _EndDeviceIds) -> Uplink | None:
    if (message := event.uplink_message) is None:
        return None
    stated = _seconds(event.received_at)
    frame = message.f_cnt, message.f_port, _payload(message.frm_payload, "uplink_message.frm_payload")
    times = _seconds(message.received_at) or stated, stated
    named = device.dev_eui, device.device_id, message.session_key_id
    return Uplink(*named, *frame, *times, bool(message.app_s_key))


def _payload(text: str, place: str) -> bytes:
    try:
        return a2b_base64(text)
    except ValueError as error:
        raise ProtocolError(f"{place}: it is not Base64: {error}") from None


def _seconds(time: datetime | None) -> float | None:
    return (time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp() if time else None
