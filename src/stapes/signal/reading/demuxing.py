"""From an audio file to decoded frames, with every stretch that is lost accounted for.

FFmpeg skips damage and carries on, which would move all later sound. What tells how much is gone depends
on the container: FLAC and Ogg stamp the time on what follows, MP4 lists every packet, and MP3 has nothing.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO, NamedTuple

import av
from av.container import InputContainer

from stapes.errors import AudioError
from stapes.signal.reading.feed import Feed
from stapes.signal.reading.wave_header import is_wave, understates_length

ANY_TAGS: dict[str, Any] = (
    {"metadata_errors": "surrogateescape"} if int(av.__version__.partition(".")[0]) < 19 else {}
)
"""Lets `av.open` take tags that are not UTF-8. From version 19 PyAV always does, and has no such argument."""

# With no playlist format listed and no protocol allowed, a file cannot make FFmpeg open another.
_OPTIONS = {
    "format_whitelist": "wav,w64,aiff,caf,flac,ogg,mp3,aac,amr,mov,matroska",
    "protocol_whitelist": "none",
}
_WAVE_PACKET_BYTES = 1 << 18
# How many samples a sound file's stamps may be off: Vorbis changes its block size, Opus has a pre-skip.
_STAMP_SLACK = {"vorbis": 2048, "opus": 479}
_LONGEST_LOST_START = 60  # A later first stamp marks an excerpt of a live stream.
_LEAP_SECONDS = 0.25
_MP3_END_BYTES = 2048  # Room for a last frame that is cut short, or for padding.
_UNPLACEABLE = "the file is damaged, and its format cannot tell when the later sound begins"


class Gap(NamedTuple):
    samples: int
    rate: int


@contextmanager
def open_container(file: BinaryIO) -> Iterator[tuple[InputContainer, Feed]]:
    """FFmpeg gets the open file, never its name, which it might take for a URL."""
    feed = Feed(file)
    if not feed.size:
        raise AudioError("the file is empty")
    options = dict(_OPTIONS)
    if is_wave(file):  # PyAV warns of options that the format does not have.
        options |= {"ignore_length": str(int(understates_length(file))), "max_size": str(_WAVE_PACKET_BYTES)}
    file.seek(0)
    source: Any = feed
    try:
        container = av.open(source, "r", container_options=options, **ANY_TAGS)
    except (av.FFmpegError, OSError) as error:  # A damaged header can also ask for an impossible seek.
        feed.check()
        raise AudioError(
            "not a WAV, FLAC, MP3 or other recording that Stapes reads, or its header is damaged"
        ) from error
    with container:
        feed.check()
        if not container.streams.audio:
            raise AudioError("it holds no sound track")
        if container.streams.audio[0].codec_context is None:
            raise AudioError("its sound is in a coding that FFmpeg cannot decode")
        yield container, feed


def measured_seconds(container: InputContainer, feed: Feed) -> float:
    """The length that the packets add up to, whatever the header says. It uses the container up."""
    total = end = 0
    stream = container.streams.audio[0]
    with suppress(av.FFmpegError, AudioError):
        for packet in feed.packets(container):
            total += packet.duration or 0
            end = max(end, (packet.pts or 0) + (packet.duration or 0) - (stream.start_time or 0))
    feed.check()
    return float(max(total, end) * (stream.time_base or 0))


def stated_seconds(container: InputContainer) -> float | None:
    """The duration less the encoder's delay and padding, where the header gives it exactly."""
    stream = container.streams.audio[0]
    if not (container.format.name.startswith(("flac", "mov")) and stream.duration and stream.time_base):
        return None
    try:
        # Apple's encoders give delay, padding and true length in this tag, in place of an edit list.
        ticks = int(container.metadata["iTunSMPB"].split()[3], 16)
    except (KeyError, IndexError, ValueError):
        ticks = 0
    return float((ticks if 0 < ticks <= stream.duration else stream.duration) * stream.time_base)


def frames(container: InputContainer, feed: Feed) -> Iterator[av.AudioFrame | Gap]:
    """The first sound track. Raises `AudioError` where later sound can no longer be placed in time."""
    stream = container.streams.audio[0]
    if stream.codec_context.name == "flac":
        stream.codec_context.options = {"err_detect": "crccheck+explode"}
    packets = feed.packets(container)
    try:
        if container.format.name == "mp3":
            yield from _until_damage(packets, feed)
        elif container.format.name == "aac":
            yield from _until_damage(_adjoining(packets), feed)
        elif container.format.name == "flac":
            yield from (item for _, item in _by_stamps(packets, 0))
        elif container.format.name == "ogg":
            slack = _STAMP_SLACK.get(stream.codec_context.codec.canonical_name, 0)
            yield from _by_pages(_by_stamps(packets, slack), stream)
        else:
            yield from _by_packets(packets)
    except av.FFmpegError as error:
        raise AudioError(f"the file is damaged ({error.strerror})") from error
    finally:
        feed.check()


def _adjoining(packets: Iterator["av.Packet[av.AudioStream]"]) -> Iterator["av.Packet[av.AudioStream]"]:
    """In bare AAC, FFmpeg may pass over damage and leave no sign but a leap in position."""
    expected = None
    for packet in packets:
        if packet.size and packet.pos is not None:
            if expected not in (None, packet.pos):
                raise AudioError(_UNPLACEABLE)
            expected = packet.pos + packet.size
        yield packet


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


def _by_stamps(
    packets: Iterator["av.Packet[av.AudioStream]"], slack: int
) -> Iterator[tuple[int | None, av.AudioFrame | Gap]]:
    """Each item with its packet's position in the file."""
    expected: int | None = None
    for packet in packets:
        for frame in _decoded(packet) or ():
            rate, base = frame.sample_rate, packet.time_base
            if frame.pts is not None and base:
                stamp = frame.pts * rate * base.numerator // base.denominator
                if expected is None:
                    expected = 0 if stamp < _LONGEST_LOST_START * rate else stamp
                if stamp > expected + slack:
                    yield packet.pos, Gap(stamp - expected, rate)
                if abs(stamp - expected) > slack:  # Stamps start again where two files were joined.
                    expected = stamp
            expected = (expected or 0) + frame.samples
            yield packet.pos, frame


def _by_pages(
    items: Iterator[tuple[int | None, av.AudioFrame | Gap]], stream: av.AudioStream
) -> Iterator[av.AudioFrame | Gap]:
    """FFmpeg may stamp the Ogg page after a loss as if none were lost, so the page before a gap goes too."""
    held: list[av.AudioFrame] = []
    page = None
    for position, item in items:
        if isinstance(item, Gap):
            yield Gap(item.samples + sum(frame.samples for frame in held), item.rate)
            held = []
            continue
        if position != page:
            yield from held
            held, page = [], position
        held.append(item)
    if held and stream.duration and stream.time_base:
        last, end = held[-1], ((stream.start_time or 0) + stream.duration) * stream.time_base
        if last.time is not None and end - last.time - last.samples / last.sample_rate > _LEAP_SECONDS:
            raise AudioError("the file is damaged near its end")
    yield from held


def _until_damage(packets: Iterator["av.Packet[av.AudioStream]"], feed: Feed) -> Iterator[av.AudioFrame]:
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
            if lead in (b"APETAGEX", b"LYRICSBE") or feed.is_blank_from((packet.pos or 0) + _MP3_END_BYTES):
                break
            raise AudioError(_UNPLACEABLE)
    yield from held
