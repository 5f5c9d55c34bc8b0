"""Whether a packet suits a model, which hears all its sound through one codec."""

from collections.abc import Container, Sequence
from enum import Enum, auto
from typing import NamedTuple, Self

from stapes.codecs.anchors.raw import RawCodec
from stapes.codecs.base import Codec
from stapes.codecs.digest import DigestCodec
from stapes.codecs.registry import packet_class
from stapes.errors import ModelError, PacketError
from stapes.signal.rungs import Waveform


class Fit(Enum):
    OWN = auto()
    """The packet can be used as it is."""
    SOUND = auto()
    """It holds sound that may go through the model's codec."""
    OTHER_SETTING = auto()
    OTHER_CODEC = auto()


class Policy(NamedTuple):
    """What a kind of model tolerates."""

    settings: Container[int] | None
    """The values of its codec that it serves, or None for all."""
    lossy_sound: bool = False
    """Whether sound from a lossy codec may be coded anew. Uncoded sound always may."""

    @classmethod
    def exact(cls, codec: Codec) -> Self:
        return cls((codec.value,))

    @classmethod
    def of_detector(cls, codec: Codec) -> Self:
        """Another setting changes the sound as a fault would. Only digests can be cut to one size."""
        return cls(None) if isinstance(codec, DigestCodec) else cls.exact(codec)

    @classmethod
    def of_classifier(cls, settings: Sequence[int]) -> Self:
        """A classifier serves the settings that it learned from, and those between them."""
        return cls(range(min(settings), max(settings) + 1), lossy_sound=True)


def fit_of(packet: bytes, codec: Codec, policy: Policy) -> Fit:
    kind = packet_class(packet)
    if kind.name != codec.name:
        is_sound = kind is RawCodec or (policy.lossy_sound and kind.rung is Waveform and not kind.learned)
        return Fit.SOUND if is_sound else Fit.OTHER_CODEC
    body = codec.body(packet)
    if policy.settings is not None and setting_of(codec, packet) not in policy.settings:
        return Fit.OTHER_SETTING
    options = codec.options_of(body)
    if options is not None and not set(options) ^ set(codec.spec.split("+")[1:]) <= codec.lossless_options:
        return Fit.OTHER_SETTING
    return Fit.OWN


def adapt(packet: bytes, codec: Codec, policy: Policy) -> bytes:
    """The packet as one of the model's codec. One that does not suit the model is refused."""
    fit = fit_of(packet, codec, policy)
    if fit is Fit.OWN:
        return packet
    if fit is Fit.SOUND:
        return codec.encode(sound_in(packet))
    if fit is Fit.OTHER_SETTING:
        raise PacketError(f"the model learned from {codec.description}, not from {_description(packet)}")
    raise other_codec(packet, codec)


def other_codec(packet: bytes, codec: Codec) -> PacketError:
    name = packet_class(packet).name
    return PacketError(f"the model hears {codec.name} packets or audio, and this is a {name} packet")


def sound_in(packet: bytes) -> Waveform:
    """The sound in a packet whose fit is `Fit.SOUND`."""
    kind = packet_class(packet)
    sound = kind().decode(packet)
    if not isinstance(sound, Waveform):
        raise PacketError(f"this {kind.name} packet holds no sound")
    return sound


def setting_of(codec: Codec, packet: bytes) -> int:
    """The value with which a packet was coded, or the codec's own if packets do not tell."""
    value = codec.value_of(codec.body(packet))
    return codec.value if value is None else value


def needs_recoding(packet: bytes, codec: Codec | None) -> bool:
    """Whether a detector that is to learn through `codec` needs the packet cut or coded anew."""
    kind = packet_class(packet)
    kind.seconds(kind.body(packet))
    if codec is None or (fit := fit_of(packet, codec, Policy.exact(codec))) is Fit.OWN:
        return False
    if fit is Fit.SOUND or (fit is Fit.OTHER_SETTING and codec.shortest_prefix is not None):
        return True
    raise PacketError(
        f"it holds {_description(packet)} packets, not {codec.spec}: name no codec to learn from them"
    )


def check_alike(packets: Sequence[bytes], codec: Codec) -> None:
    """Refuse to let a detector learn from several settings of its codec."""
    policy = Policy.of_detector(codec)
    if any(fit_of(packet, codec, policy) is not Fit.OWN for packet in packets):
        specs = ", ".join(sorted(set(map(_description, packets))))
        raise ModelError(f"a model learns from one setting, and these packets are of several: {specs}")


def _description(packet: bytes) -> str:
    kind = packet_class(packet)
    return kind.description_of(kind.body(packet))
