"""From an audio file to decoded frames, with every stretch that is lost accounted for.

FFmpeg skips damage and carries on, which would move all later sound. What tells how much is gone depends
on the container: FLAC and Ogg stamp the time on what follows, MP4 lists every packet, and MP3 has nothing.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO, NamedTuple

import av
from av.container import InputContainer

from stapes.errors import AudioError
from stapes.signal.wave_header import understates_length

ANY_TAGS: dict[str, Any] = (
    {"metadata_errors": "surrogateescape"} if int(av.__version__.partition(".")[0]) < 19 else {}
)
"""Lets `av.open` take tags that are not UTF-8. From version 19 PyAV always does, and has no such argument."""

# With no playlist format listed and no protocol allowed, a file cannot make FFmpeg open another.
_OPTIONS = {"format_whitelist": "wav,flac,ogg,mp3,mov", "protocol_whitelist": "none"}
_WAVE_PACKET_BYTES = 1 << 18
# How many samples a sound file's stamps may be off: Vorbis changes its block size, Opus has a pre-skip.
_STAMP_SLACK = {"vorbis": 2048, "opus": 479}
_LONGEST_LOST_START = 60  # A later first stamp marks an excerpt of a live stream.
_LEAP_SECONDS = 0.25
_MP3_END_BYTES = 2048  # Room for a last frame that is cut short, or for padding.


class Gap(NamedTuple):
    samples: int
    rate: int


@contextmanager
def open_container(file: BinaryIO, size: int) -> Iterator[InputContainer]:
    """FFmpeg gets the open file, never its name, which it might take for a URL."""
    if not size:
        raise AudioError("the file is empty")
    wave = {"ignore_length": str(int(understates_length(file))), "max_size": str(_WAVE_PACKET_BYTES)}
    file.seek(0)
    try:
        container = av.open(file, "r", container_options=_OPTIONS | wave, **ANY_TAGS)
    except (av.FFmpegError, OSError) as error:  # A damaged header can also ask for an impossible seek.
        raise AudioError("not a WAV, FLAC, Ogg, MP3 or M4A recording, or its header is damaged") from error
    with container:
        if not container.streams.audio:
            raise AudioError("it holds no sound track")
        if container.streams.audio[0].codec_context is None:
            raise AudioError("its sound is in a coding that FFmpeg cannot decode")
        yield container


def stated_seconds(container: InputContainer) -> float | None:
    """The duration less the encoder's delay and padding, where the header gives it exactly."""
    stream = container.streams.audio[0]
    if container.format.name in ("wav", "ogg", "mp3") or not (stream.duration and stream.time_base):
        return None
    try:
        # Apple's encoders give delay, padding and true length in this tag, in place of an edit list.
        ticks = int(container.metadata["iTunSMPB"].split()[3], 16)
    except (KeyError, IndexError, ValueError):
        ticks = 0
    return float((ticks if 0 < ticks <= stream.duration else stream.duration) * stream.time_base)


def frames(container: InputContainer, size: int) -> Iterator[av.AudioFrame | Gap]:
    """The first sound track. Raises `AudioError` where later sound can no longer be placed in time."""
    stream = container.streams.audio[0]
    if stream.codec_context.name == "flac":
        stream.codec_context.options = {"err_detect": "crccheck+explode"}
    packets = container.demux(stream)
    try:
        if container.format.name == "mp3":
            yield from _until_damage(packets, size)
        elif container.format.name in ("flac", "ogg"):
            yield from _by_stamps(packets, _STAMP_SLACK.get(stream.codec_context.codec.canonical_name, 0))
        else:
            yield from _by_packets(packets)
    except av.FFmpegError as error:
        raise AudioError(f"the file is damaged ({error.strerror})") from error


def _decoded(packet: "av.Packet[av.AudioStream]") -> list[av.AudioFrame] | None:
    try:
        return packet.decode()
    except av.FFmpegError:
        return None


def _by_packets(packets: Iterator["av.Packet[av.AudioStream]"]) -> Iterator[av.AudioFrame | Gap]:
    """Phones stamp packets by a clock that drifts, so a stamp counts only after a failure or a leap."""
    expected, failed = 0.0, False
    for packet in packets:
        decoded = _decoded(packet)
        failed = failed or decoded is None
        for frame in decoded or ():
            stamp = float(frame.pts * packet.time_base) if frame.pts and packet.time_base else expected
            if stamp - expected > (0 if failed else _LEAP_SECONDS) and (failed or expected):
                yield Gap(round((stamp - expected) * frame.sample_rate), frame.sample_rate)
            expected, failed = stamp + frame.samples / frame.sample_rate, False
            yield frame


def _by_stamps(packets: Iterator["av.Packet[av.AudioStream]"], slack: int) -> Iterator[av.AudioFrame | Gap]:
    expected: int | None = None
    for packet in packets:
        for frame in _decoded(packet) or ():
            rate, base = frame.sample_rate, packet.time_base
            if frame.pts is not None and base:
                stamp = frame.pts * rate * base.numerator // base.denominator
                if expected is None:
                    expected = 0 if stamp < _LONGEST_LOST_START * rate else stamp
                if stamp > expected + slack:
                    yield Gap(stamp - expected, rate)
                if abs(stamp - expected) > slack:  # Stamps start again where two files were joined.
                    expected = stamp
            expected = (expected or 0) + frame.samples
            yield frame


def _until_damage(packets: Iterator["av.Packet[av.AudioStream]"], size: int) -> Iterator[av.AudioFrame]:
    """The last frame is held back, since damage that shows in one frame begins in the one before."""
    held: list[av.AudioFrame] = []
    for packet in packets:
        lead = bytes(packet)[:8]
        if lead.startswith((b"ID3", b"TAG")):  # Where two files were joined.
            continue
        # Bytes that belong to no frame arrive at the front of the next packet.
        decoded = _decoded(packet) if lead[:1] in (b"\xff", b"") else None
        if decoded:
            yield from held
            held = decoded
        elif decoded is None and held:
            if lead in (b"APETAGEX", b"LYRICSBE") or size - (packet.pos or 0) < _MP3_END_BYTES:
                break
            raise AudioError("the file is damaged, and MP3 cannot tell when the later sound begins")
    yield from held
