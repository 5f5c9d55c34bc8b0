"""From sound to a `mel` packet and back."""

import numpy as np

from stapes.codecs import _entropy
from stapes.codecs.base import Codec, Setting
from stapes.codecs.mel.analysis import GRID, analyse, at_level, bands_below, floor_of, lengthened, level_of
from stapes.codecs.mel.blocks import FAINT_DB, Transform, restored
from stapes.codecs.mel.rate_control import Header, fitted
from stapes.errors import PacketError
from stapes.signal.rungs import FLOOR_DB, Spectrogram, Waveform

_LEVEL_STEP_DB = 0.5


class MelCodec(Codec):
    name = "mel"
    rung = Spectrogram
    setting = Setting("bit/s", 100, 3000, 400)

    def encode_body(self, sound: Waveform) -> bytes:
        return self.encode_picture(analyse(sound))

    def encode_picture(self, exact: Spectrogram) -> bytes:
        """The body of a packet, from what `analyse` gave: one analysis can serve many bitrates."""
        milliseconds = round(exact.seconds * 1000)
        bandwidth = int(exact.bandwidth)
        db = exact.db[: bands_below(bandwidth)]
        level = round((level_of(db) - FLOOR_DB) / _LEVEL_STEP_DB)
        floor = floor_of(FLOOR_DB + level * _LEVEL_STEP_DB)
        sounding = (band + 1 for band in reversed(range(len(db))) if db[band].max() > floor + FAINT_DB)
        bands = next(sounding, len(db))
        db = lengthened(np.maximum(db[:bands], floor), milliseconds / 1000)
        room = int(self.value * min(exact.seconds, milliseconds / 1000) / 8) - 1
        return fitted(Transform(db, floor), (milliseconds, bandwidth, bands, self.value), level, room)

    def decode(self, packet: bytes) -> Spectrogram:
        return self.decode_body(self.body(packet))

    def decode_body(self, body: bytes) -> Spectrogram:
        milliseconds, bandwidth, bands, _ = _header(body)
        try:
            level, blocks, values = _entropy.mel_decode(body)
        except ValueError as error:
            raise PacketError(f"the mel packet {error}") from None
        level_db = FLOOR_DB + level * _LEVEL_STEP_DB
        floor = floor_of(level_db)
        frames = GRID.frames(milliseconds / 1000)
        db = np.full((GRID.bands, frames), floor, np.float32)
        if level:
            table = np.frombuffer(blocks, np.uint8).reshape(-1, 3)
            coded = restored(table, np.frombuffer(values, np.int32).reshape(-1, bands), frames, floor)
            coded = coded[: bands_below(bandwidth)]
            db[: len(coded)] = np.maximum(at_level(coded, level_db), floor)
        return Spectrogram(db, GRID, milliseconds / 1000, float(bandwidth))

    @classmethod
    def seconds(cls, body: bytes) -> float:
        return _header(body)[0] / 1000

    @classmethod
    def value_of(cls, body: bytes) -> int:
        return _header(body)[3]


def _header(body: bytes) -> Header:
    try:
        return _entropy.mel_header(body)
    except ValueError as error:
        raise PacketError(f"the mel packet {error}") from None
