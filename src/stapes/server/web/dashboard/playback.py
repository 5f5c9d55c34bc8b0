"""A decoded clip as a picture and as sound that a browser plays."""

import base64
import io
import wave
import zlib
from email.utils import formatdate
from tempfile import NamedTemporaryFile
from typing import NamedTuple

import numpy as np
from fastapi import Response
from fastapi.responses import FileResponse
from PIL import Image
from starlette.types import Receive, Scope, Send

from stapes.server.errors import NotFoundError
from stapes.server.scoring.model_store import ModelCache
from stapes.server.web.dashboard.charts.svg import Axis, Plot, hertz_ticks
from stapes.signal.grid import Grid, mel_edges
from stapes.signal.rungs import Digest, Spectrogram, Tags, Waveform, decibels
from stapes.signal.spectrum import log_mel
from stapes.signal.synthesis import audible

RANGE_DB = 60
_MOST_COLUMNS = 600
_TICKS = (200, 500, 1_000, 2_000, 4_000, 8_000, 16_000)
# From quiet to loud. Each is lighter than the last, so the picture reads in grey too.
_COLOURS = np.array([(8, 12, 24), (44, 44, 110), (150, 56, 112), (238, 130, 70), (252, 246, 190)])
_PALETTE = np.transpose([np.interp(np.linspace(0, 4, 128), range(5), each) for each in _COLOURS.T])
_LOWEST_RATE, _HIGHEST_RATE = 8_000, 48_000
_PEAK, _MOST_GAIN = 0.5, 1_000


class Picture(NamedTuple):
    plot: Plot
    address: str
    """A PNG, as a data URL."""
    rebuilt: bool
    """Whether its sound must be reconstructed."""


def picture(cache: ModelCache, packet: bytes) -> Picture | None:
    """None for a digest or tags."""
    heard = cache.decode(packet)[1]
    if isinstance(heard, Digest | Tags):
        return None
    rebuilt = isinstance(heard, Spectrogram)
    if isinstance(heard, Waveform):
        rate = 16_000 if heard.rate <= 16_000 else 32_000
        window = rate * 64 // 1_000
        heard = log_mel(heard, Grid(rate, window, window // 4, mel_edges(96, 20, rate / 2)))
    hertz = heard.grid.centres[: max(2, int(np.sum(heard.grid.centres <= heard.bandwidth)))]
    power = 10 ** (heard.db[: len(hertz)].astype(float) / 10)
    frames = power.shape[1]
    starts = np.linspace(0, frames, min(frames, _MOST_COLUMNS), endpoint=False).astype(int)
    db = decibels(np.maximum.reduceat(power, starts, axis=1))  # A maximum keeps a click in sight.
    shades = np.clip(1 + (db - db.max()) / RANGE_DB, 0, 1) * (len(_PALETTE) - 1)
    image, file = Image.fromarray(shades[::-1].astype(np.uint8)), io.BytesIO()
    image.putpalette(_PALETTE.astype(np.uint8).tobytes())
    image.save(file, "png")

    bands = np.arange(len(hertz)) + 0.5
    ticks = [
        (float(np.interp(at, hertz, bands)), text) for at, text in hertz_ticks(_TICKS, hertz[0], hertz[-1])
    ]
    seconds = Axis.covering([0, heard.seconds], least_range=0.1, suffix=" s").ticks
    x = Axis(0, heard.seconds, [tick for tick in seconds if tick[0] <= heard.seconds])
    address = "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()
    return Picture(Plot("Spectrogram", x, Axis(0, len(hertz), ticks)), address, rebuilt)


def wave_file(cache: ModelCache, packet: bytes) -> bytes:
    """Brought to one peak, since a field microphone's sound is mostly too faint to hear as it is."""
    heard = cache.decode(packet)[1]
    if isinstance(heard, Digest | Tags):
        raise NotFoundError("a digest or a tags packet holds no sound")
    sound = audible(heard) if isinstance(heard, Spectrogram) else heard
    sound = sound.resampled(min(max(sound.rate, _LOWEST_RATE), _HIGHEST_RATE))
    gain = _PEAK / max(float(np.abs(sound.samples).max()), _PEAK / _MOST_GAIN)
    file = io.BytesIO()
    with wave.open(file, "wb") as writer:
        writer.setparams((1, 2, sound.rate, 0, "NONE", ""))
        writer.writeframes(np.rint(sound.samples * (gain * 32_767)).astype(np.int16).tobytes())
    return file.getvalue()


class RangedResponse(Response):
    """Safari plays, and others seek, only what is served in ranges. Starlette does that only for files."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with NamedTemporaryFile() as file:
            file.write(self.body)
            file.flush()
            steady = {"ETag": f'"{zlib.crc32(self.body):x}"', "Last-Modified": formatdate(0, usegmt=True)}
            await FileResponse(file.name, headers=steady, media_type=self.media_type)(scope, receive, send)
