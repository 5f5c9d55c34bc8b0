"""Finds a codec by its name or by a packet. A codec's module loads only when it is used."""

from functools import cache
from pkgutil import resolve_name

from stapes.archive import Archive
from stapes.codecs.base import Codec
from stapes.codecs.header import split
from stapes.errors import ModelError, PacketError, SettingError

ENTRY_POINT_GROUP = "stapes.codecs"
DEFAULT_SPEC = "digest:51"

_BUILT_IN = {
    "digest": "stapes.codecs.digest:DigestCodec",
    "mel": "stapes.codecs.mel:MelCodec",
    "tags": "stapes.codecs.tags:TagsCodec",
    "raw": "stapes.codecs.anchors.raw:RawCodec",
    "opus": "stapes.codecs.anchors.opus_aac:OpusCodec",
    "aac": "stapes.codecs.anchors.opus_aac:AacCodec",
    "vvc": "stapes.codecs.anchors.vvc_hevc:VvcCodec",
    "hevc": "stapes.codecs.anchors.vvc_hevc:HevcCodec",
    "fcm": "stapes.codecs.fcm:FcmCodec",
    "twostage": "stapes.codecs.twostage:TwoStageCodec",
}


@cache
def _plugins() -> dict[str, str]:
    from importlib.metadata import entry_points

    return {point.name: point.value for point in entry_points(group=ENTRY_POINT_GROUP)}


@cache
def codec_class(name: str) -> type[Codec]:
    location = _BUILT_IN.get(name) or _plugins().get(name)
    if location is None:
        raise SettingError(f"no codec is called {name!r}; there are {', '.join([*_BUILT_IN, *_plugins()])}")
    found: type[Codec] = resolve_name(location)
    return found


def installed_class(name: str) -> type[Codec] | None:
    """For the codec of a stored packet, whose plug-in may have been removed since."""
    return codec_class(name) if name in _BUILT_IN or name in _plugins() else None


def split_spec(spec: str) -> tuple[str, int | None]:
    """The name and the number of `NAME[:value][+option...]`."""
    if not isinstance(spec, str):
        raise SettingError(f"a codec is named by text such as 'digest:51', not {spec!r}")
    name, colon, value = spec.lower().partition("+")[0].partition(":")
    try:
        return name.strip(), int(value) if colon else None
    except ValueError:
        raise SettingError(f"in the codec {spec!r}, the value after ':' must be a whole number") from None


def spec_options(spec: str) -> list[str]:
    return [option.strip() for option in spec.lower().split("+")[1:]]


def spec_from(
    codec: str | None, max_bytes: int | None, bitrate: int | None, default: str = DEFAULT_SPEC
) -> str:
    """One spec from a codec and its short forms: a budget means `digest`, and a bitrate `mel`."""
    if max_bytes is not None and bitrate is not None:
        raise SettingError("give a number of bytes (the digest codec) or a bitrate (the mel codec), not both")
    name, value = ("digest", max_bytes) if bitrate is None else ("mel", bitrate)
    if value is None:
        return default if codec is None else codec
    if codec is not None and (split_spec(codec) not in ((name, None), (name, value)) or spec_options(codec)):
        given = f"a budget of {value} bytes" if name == "digest" else f"a bitrate of {value}"
        raise SettingError(f"{given} means the codec {name}:{value}, so it excludes the codec {codec}")
    return f"{name}:{value}"


def make_codec(spec: str, weights: Archive | None = None) -> Codec:
    name, value = split_spec(spec)
    codec = codec_class(name)(value, weights)
    codec.choose(spec_options(spec))
    return codec


def packet_class(packet: bytes) -> type[Codec]:
    """The codec that a packet names."""
    try:
        return codec_class(split(packet).name)
    except SettingError as error:
        raise PacketError(f"the packet needs a codec that is not installed: {error}") from None


def decoder_for(packet: bytes, weights: Archive | None = None) -> Codec:
    """A codec that decodes this packet. Weights are passed on only to a codec that uses them."""
    found = packet_class(packet)
    if found.learned and weights is not None and weights.kind != found.name:
        raise ModelError(f"it needs {found.name} weights, and those given are of kind {weights.kind!r}")
    return found(None, weights if found.learned else None)
