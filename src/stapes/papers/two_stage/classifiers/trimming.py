"""The part of a clip that the paper's networks hear."""

import numpy as np

from stapes.codecs.base import Codec, Decoder
from stapes.errors import RungError, SettingError
from stapes.signal.rungs import Waveform, decibels
from stapes.util.arrays import Floats

HEARD_SECONDS = 5

_FRAMES_A_SECOND = 100
_SILENT_END_DB = 50.0  # Below the loudest frame.


def require_sound(network: str, codec: Codec) -> None:
    if codec.rung is not Waveform:
        raise SettingError(
            f"the network {network} hears sound, and {codec.spec} holds none: "
            "use --codec raw, opus or twostage"
        )


def decoded(codec: Decoder, packet: bytes) -> tuple[Waveform, float]:
    """The sound, and its power in dB."""
    sound = codec.decode(packet)
    if not isinstance(sound, Waveform):
        raise RungError(f"a {codec.name} packet holds no sound")
    return sound, float(decibels(np.var(sound.samples, dtype=np.float64)))


def sounding_part(samples: Floats, rate: int) -> Floats:
    """The loudest `HEARD_SECONDS`, less their offset and their silent ends."""
    frame = max(1, min(rate // _FRAMES_A_SECOND, len(samples)))
    power = samples[: len(samples) // frame * frame].reshape(-1, frame).var(axis=1, dtype=np.float64)
    span = min(len(power), -(-HEARD_SECONDS * rate // frame))
    start = int(np.convolve(power, np.ones(span), "valid").argmax())
    power = power[start : start + span]
    sounding = start + np.flatnonzero(power >= power.max() * 10 ** (-_SILENT_END_DB / 10))
    part = samples[sounding[0] * frame : (sounding[-1] + 1) * frame]
    centred: Floats = part - part.mean()
    return centred
