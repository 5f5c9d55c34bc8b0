"""A timeline as a `.wav`, `.npy` or `.png` file, written a clip at a time."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import BinaryIO, TypeVar, cast

import numpy as np

from stapes.codecs.files.timeline import Slot, Timeline
from stapes.errors import OutputError, RungError, SettingError
from stapes.signal.rungs import FLOOR_DB, Digest, Spectrogram, Waveform
from stapes.signal.spectrum import as_spectrogram
from stapes.util.arrays import Floats

MAX_FILLED_SECONDS = 86_400
MAX_FILLED_ROWS = 1_000_000
_FILL_CHUNK = 1 << 14

_SOUND_MARK = "Decoded by Stapes"

Heard = TypeVar("Heard", Waveform, Spectrogram, Digest)
Clips = Iterator[tuple[Slot, Heard]]
_Timed = Waveform | Spectrogram
Writer = Callable[[Timeline, BinaryIO], None]


def is_decoded_sound(path: Path) -> bool:
    with path.open("rb") as file:
        return _SOUND_MARK.encode() in file.read(512)


def writer_for(path: Path) -> Writer:
    writers = {".wav": _write_sound, ".npy": _write_array, ".png": _write_picture}
    if path.suffix.lower() not in writers:
        raise SettingError(f"the output's name must end in .wav, .npy or .png: {path}")
    return writers[path.suffix.lower()]


def _write_sound(timeline: Timeline, file: BinaryIO) -> None:
    if timeline.rung is Digest:
        raise RungError(
            "a digest holds only statistics of a clip, so there is no sound to write: decode it to .png or "
            ".npy, or encode with --codec mel for something to listen to"
        )
    _check_gaps(timeline)
    _at_widest(timeline, file, partial(_wave, timeline))


def _write_array(timeline: Timeline, file: BinaryIO) -> None:
    if timeline.rung is Digest:
        _digest_array(timeline, file)
    else:
        _check_gaps(timeline)
        _at_widest(timeline, file, partial(_timed_array, timeline))


def _write_picture(timeline: Timeline, file: BinaryIO) -> None:
    if timeline.rung is Digest:
        from stapes.signal.plots import digest_figure

        digests = ((slot.start, slot.end, digest) for slot, digest in cast(Clips[Digest], iter(timeline)))
        digest_figure(digests, timeline.seconds).savefig(file, format="png")
    else:
        _at_widest(timeline, file, partial(_spectrogram_picture, timeline))


def _check_gaps(timeline: Timeline) -> None:
    if timeline.missing_seconds > MAX_FILLED_SECONDS:
        raise OutputError(
            f"the gaps between its clips add up to {timeline.missing_seconds:.0f} s, and at most "
            f"{MAX_FILLED_SECONDS} s are filled with silence: decode it to .png"
        )


class _WiderClipError(Exception):
    """A clip has a higher sample rate than the output that was begun."""


def _rate(heard: _Timed) -> int:
    return heard.rate if isinstance(heard, Waveform) else heard.grid.rate


def _at_widest(
    timeline: Timeline,
    file: BinaryIO,
    write: Callable[[Iterator[tuple[Slot, _Timed]], _Timed, BinaryIO], None],
) -> None:
    """Give `write` the clips and the one with the highest rate: the first, unless that proves wrong."""

    def no_wider(clips: Iterable[tuple[Slot, _Timed]], widest: _Timed) -> Iterator[tuple[Slot, _Timed]]:
        for slot, heard in clips:
            if _rate(heard) > _rate(widest):
                raise _WiderClipError
            yield slot, heard

    timed = cast(Iterable[tuple[Slot, _Timed]], timeline)
    clips = iter(timed)
    first = next(clips)
    try:
        write(no_wider(chain([first], clips), first[1]), first[1], file)
    except _WiderClipError:
        file.seek(0)
        file.truncate()
        write(iter(timed), max((heard for _, heard in timed), key=_rate), file)


def _wave(timeline: Timeline, clips: Iterator[tuple[Slot, _Timed]], widest: _Timed, file: BinaryIO) -> None:
    """Floats keep every level as it is, and RF64 takes over past 4 GiB."""
    import av

    rate = _rate(widest)
    with av.open(file, "w", format="wav", options={"rf64": "auto", "fflags": "bitexact"}) as container:
        container.metadata["comment"] = _SOUND_MARK
        stream = container.add_stream("pcm_f32le", rate=rate, layout="mono")
        assert isinstance(stream, av.AudioStream)
        for samples in _samples(clips, rate, timeline.seconds):
            frame = av.AudioFrame.from_ndarray(samples.astype(np.float32)[None], format="flt", layout="mono")
            frame.sample_rate = rate
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def _samples(clips: Iterator[tuple[Slot, _Timed]], rate: int, seconds: float) -> Iterator[Floats]:
    pieces = (
        (round(slot.start * rate), round(slot.end * rate), _sound(heard).resampled(rate).samples)
        for slot, heard in clips
    )
    return _joined(pieces, round(seconds * rate), np.zeros(()))


def _sound(heard: _Timed) -> Waveform:
    if isinstance(heard, Spectrogram):
        from stapes.signal.synthesis import audible

        return audible(heard)
    return heard


def _timed_array(
    timeline: Timeline, clips: Iterator[tuple[Slot, _Timed]], widest: _Timed, file: BinaryIO
) -> None:
    if isinstance(widest, Waveform):
        shape = (round(timeline.seconds * widest.rate),)
        _save(file, shape, _samples(clips, widest.rate, timeline.seconds))
        return
    grid = widest.grid
    total = grid.frames(timeline.seconds)

    def frame_at(seconds: float) -> int:
        return total if seconds == timeline.seconds else round(round(seconds * grid.rate) / grid.hop)

    pieces = (
        (frame_at(slot.start), frame_at(slot.end), as_spectrogram(heard, grid).db.T) for slot, heard in clips
    )
    _save(file, (grid.bands, total), _joined(pieces, total, np.full(grid.bands, FLOOR_DB)), by_columns=True)


def _digest_array(timeline: Timeline, file: BinaryIO) -> None:
    if timeline.rows - timeline.count > MAX_FILLED_ROWS:
        raise OutputError(f"over {MAX_FILLED_ROWS:,} of its clips are missing: decode it to .png")
    digests = cast(Clips[Digest], iter(timeline))
    first = next(digests)
    shape = (2, first[1].grid.bands)
    pieces = (
        (slot.row, slot.row + 1, np.array([[digest.steady, digest.transient]]))
        for slot, digest in chain([first], digests)
    )
    _save(file, (timeline.rows, *shape), _joined(pieces, timeline.rows, np.full(shape, np.nan)))


def _spectrogram_picture(
    timeline: Timeline, clips: Iterator[tuple[Slot, _Timed]], widest: _Timed, file: BinaryIO
) -> None:
    from stapes.signal.plots import picture_grid, spectrogram_figure

    grid = picture_grid(widest.rate) if isinstance(widest, Waveform) else widest.grid
    spectrograms = ((slot.start, as_spectrogram(heard, grid)) for slot, heard in clips)
    spectrogram_figure(spectrograms, grid, timeline.seconds).savefig(file, format="png")


def _joined(pieces: Iterable[tuple[int, int, Floats]], total: int, filler: Floats) -> Iterator[Floats]:
    """`total` items: each piece made to fit from its first index up to its last, and `filler` elsewhere."""
    done = 0
    for first, last, values in chain(pieces, [(total, total, filler)]):
        while gap := max(0, min(_FILL_CHUNK, min(first, total) - done)):
            yield np.broadcast_to(filler, (gap, *filler.shape))
            done += gap
        if (count := min(last, total) - done) > 0:
            yield values[:count] if count <= len(values) else values.take(np.arange(count), 0, mode="clip")
            done += count


def _save(file: BinaryIO, shape: tuple[int, ...], chunks: Iterable[Floats], by_columns: bool = False) -> None:
    np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": by_columns, "shape": shape})
    for chunk in chunks:
        file.write(chunk.astype("<f4").tobytes())
