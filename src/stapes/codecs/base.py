"""What every codec offers. A new codec is one subclass and one line in `registry`, or an entry point."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import ClassVar, Protocol

from stapes.archive import Archive
from stapes.codecs.header import header, split
from stapes.errors import PacketError, RungError, SettingError
from stapes.signal.rungs import MAX_RATE, Features, Rung, Waveform
from stapes.util.blas import one_blas_thread


@dataclass(frozen=True)
class Setting:
    """What the value in `NAME:value` means."""

    unit: str
    lowest: int
    highest: int
    default: int


class Decoder(Protocol):
    """What a classifier needs of a codec to hear its packets."""

    @property
    def name(self) -> str: ...

    @property
    def value(self) -> int: ...

    def decode(self, packet: bytes) -> Rung: ...

    def features(self, packet: bytes) -> Features: ...


class Codec(ABC):
    name: ClassVar[str]
    version: ClassVar[int] = 1
    rung: ClassVar[type[Rung]]
    """What `decode` returns."""
    setting: ClassVar[Setting | None] = None
    learned: ClassVar[bool] = False
    """Whether it needs trained weights."""
    shortest_prefix: ClassVar[int | None] = None
    """For an embedded codec: every prefix of this many bytes or more is a packet too."""
    fixed_cost: ClassVar[bool] = False
    """Whether a packet costs the same to decode however long its clip is."""
    lossless_options: ClassVar[frozenset[str]] = frozenset()
    """Options that change a packet's bytes, but not what it decodes to."""

    def __init__(self, value: int | None = None, weights: Archive | None = None) -> None:
        """Only encoding depends on `value`: a packet holds all that its decoder needs but the weights."""
        self.value = self._checked(value)
        if self.learned and weights is None:
            raise SettingError(f"the {self.name} codec needs trained weights: give --weights FILE")
        if not self.learned and weights is not None:
            raise SettingError(f"the {self.name} codec takes no weights")
        self.weights = weights

    def choose(self, options: Sequence[str]) -> None:
        """Take the options of `NAME:value+option`. Like `value`, they affect only encoding."""
        if options:
            raise SettingError(f"the {self.name} codec takes no options, such as +{options[0]}")

    @property
    def spec(self) -> str:
        """The codec as `--codec` takes it."""
        return f"{self.name}:{self.value}" if self.setting else self.name

    @property
    def description(self) -> str:
        """The spec and whatever else a result should name."""
        return self.spec

    @property
    def fingerprint(self) -> str | None:
        """Stands for the weights with which it encodes, if it has any."""
        return self.weights.fingerprint.hex() if self.weights else None

    @one_blas_thread()
    def encode(self, sound: Waveform) -> bytes:
        return header(self.name, self.version) + self.encode_body(sound)

    def decode(self, packet: bytes) -> Rung:
        return self.decode_body(self.body(packet))

    def features(self, packet: bytes) -> Features:
        """The inner representation, which only a learned codec has."""
        raise RungError(f"a {self.name} packet holds no learned features")

    @classmethod
    def body(cls, packet: bytes) -> bytes:
        """The packet less its header, which must name this codec."""
        name, version, body = split(packet)
        if name != cls.name:
            raise PacketError(f"this is a {name!r} packet, where a {cls.name!r} packet is needed")
        if version != cls.version:
            raise PacketError(f"this {name} packet has format version {version}; known is {cls.version}")
        return body

    @abstractmethod
    def encode_body(self, sound: Waveform) -> bytes: ...

    @abstractmethod
    def decode_body(self, body: bytes) -> Rung:
        """Any bytes give either a rung with finite values or a `StapesError`."""

    @classmethod
    @abstractmethod
    def seconds(cls, body: bytes) -> float:
        """How long the clip lasts, found without weights."""

    @classmethod
    def samples(cls, body: bytes) -> int:
        """The most samples that decoding can involve, found without weights. A server limits them.

        A codec that decodes to sound and does not tell is taken to use the highest sample rate.
        """
        return math.ceil(cls.seconds(body) * MAX_RATE) if cls.rung is Waveform else 0

    @classmethod
    def value_of(cls, body: bytes) -> int | None:
        """The `value` that made this body, if the body tells. A model refuses packets of another."""
        return None

    @classmethod
    def options_of(cls, body: bytes) -> Sequence[str] | None:
        """The options that made this body, as `spec` names them, if the body tells."""
        return None

    @classmethod
    def description_of(cls, body: bytes) -> str:
        """The `description` of the codec that made this body, as far as the body tells."""
        value = cls.value_of(body)
        return "+".join([cls.name if value is None else f"{cls.name}:{value}", *(cls.options_of(body) or ())])

    def _checked(self, value: int | None) -> int:
        setting = self.setting
        if setting is None:
            if value is not None:
                raise SettingError(f"the {self.name} codec takes no value")
            return 0
        if value is None:
            return setting.default
        if not isinstance(value, Integral) or not setting.lowest <= value <= setting.highest:
            raise SettingError(
                f"{self.name} takes a whole number from {setting.lowest} to {setting.highest} "
                f"({setting.unit}), not {value!r}"
            )
        return int(value)
