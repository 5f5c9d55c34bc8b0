"""Any input file as records: a recording goes through a codec, and a `.stapes` file is read."""

import hashlib
import json
import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from stapes.codecs import container
from stapes.codecs.base import Codec
from stapes.codecs.container import Record
from stapes.codecs.files.bare_packet import bare_record
from stapes.codecs.header import header
from stapes.codecs.registry import decoder_for, packet_class
from stapes.errors import PacketError, RungError, StapesError
from stapes.signal.reading import (
    AUDIO_SUFFIXES,
    DEFAULT_CLIP_SECONDS,
    DEFAULT_OPTIONS,
    ReadOptions,
    read_clips,
)
from stapes.signal.reading.folders import opened
from stapes.signal.rungs import Rung, Spectrogram, Tags, Waveform
from stapes.signal.spectrum import as_spectrogram
from stapes.util.progress import track

INPUT_SUFFIXES = AUDIO_SUFFIXES | {container.SUFFIX}


def records_of(
    path: Path,
    codec: Codec,
    clip_seconds: float = DEFAULT_CLIP_SECONDS,
    name: str | None = None,
    options: ReadOptions = DEFAULT_OPTIONS,
) -> Iterator[Record]:
    """A file's records. A damaged file yields those that are intact, and then raises.

    A recording's stream is derived from its bytes, its `name` (by default the file's) and the settings.
    """
    if holds_packets(path):
        yield from stored_records(path)
        return
    clips = read_clips(path, clip_seconds, options)
    stream = None
    for clip in clips:
        if stream is None:  # Not before the first clip, so that what is not audio is refused at once.
            origin = _content_hash(path), name or Path(path).name, float(clip_seconds)
            stream = _stream(codec, *origin, *([int(options.channel)] if options.channel else []))
            stream = container.triggered_stream(stream) if clip.triggered else stream
        try:
            packet = codec.encode(clip.sound)
        except StapesError as error:
            raise type(error)(f"{path}: the clip at {clip.start:g} s: {error}") from error
        # Rounded as a file keeps them, so that a recording and its .stapes file give equal records.
        start, seconds = (round(value * 1e6) / 1e6 for value in (clip.start, clip.sound.seconds))
        time = None if clip.time is None else round(clip.time * 1e3) / 1e3
        yield Record(packet, stream, clip.index, time, start, seconds)


def holds_packets(path: Path) -> bool:
    """Whether this is a `.stapes` file or a bare packet."""
    if is_stapes_file(path):
        return True
    with opened(path) as file:
        return Path(path).suffix.lower() not in AUDIO_SUFFIXES and bare_record(file) is not None


def is_stapes_file(path: Path) -> bool:
    """Whether this is a `.stapes` file, by its name or its first bytes."""
    if Path(path).suffix.lower() == container.SUFFIX:
        return True
    with opened(path) as file:
        return file.read(len(container.MAGIC)) == container.MAGIC


def stored_records(path: Path) -> Iterator[Record]:
    """The intact records of a `.stapes` file, or a bare packet's one; then a `PacketError`, if damaged."""
    with opened(path, PacketError) as file:
        if record := bare_record(file):
            yield record
            return
        file.seek(0)
        try:
            yield from container.read_records(file)
        except PacketError as error:
            raise PacketError(f"{path}: {error}") from error


def recoded(record: Record, codec: Codec) -> Record:
    """The same clip in another codec: cut if the codec is embedded, or else decoded and coded anew."""
    if packet_class(record.packet) is type(codec) and codec.shortest_prefix is not None:
        packet = record.packet[: codec.value]
    else:
        packet = _encoded(decoder_for(record.packet, codec.weights).decode(record.packet), codec)
    stream = _stream(codec, record.stream)
    if container.is_triggered(record.stream):
        stream = container.triggered_stream(stream)
    return replace(record, packet=packet, stream=stream)


def _encoded(heard: Rung, codec: Codec) -> bytes:
    from stapes.codecs.digest import DigestCodec
    from stapes.codecs.mel import GRID, MelCodec

    if isinstance(heard, Waveform):
        return codec.encode(heard)
    if isinstance(codec, DigestCodec) and not isinstance(heard, Tags):
        return codec.encode(heard)
    if isinstance(codec, MelCodec) and isinstance(heard, Spectrogram):
        return header(codec.name, codec.version) + codec.encode_picture(as_spectrogram(heard, GRID))
    kind = "tags" if isinstance(heard, Tags) else f"a {type(heard).__name__.lower()}"
    raise RungError(
        f"its packets hold only {kind}, from which {codec.spec} cannot be made: encode the recording itself"
    )


def _content_hash(path: Path) -> str:
    digest = hashlib.sha256()
    with opened(path) as file:
        mebibytes = range(0, os.fstat(file.fileno()).st_size, 1 << 20)
        for _ in track(mebibytes, "Identifying (MiB)") if len(mebibytes) > 100 else mebibytes:
            digest.update(file.read(1 << 20))
    return digest.hexdigest()


def _stream(codec: Codec, *origin: str | float) -> int:
    facts = json.dumps([codec.spec, codec.version, codec.fingerprint, *origin])
    return int.from_bytes(hashlib.sha256(facts.encode()).digest()[:8])
