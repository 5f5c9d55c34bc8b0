"""Any input file as records: a recording goes through a codec, and a `.stapes` file is read."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from stapes.codecs import container
from stapes.codecs.base import Codec
from stapes.codecs.container import Record
from stapes.codecs.registry import decoder_for, packet_class
from stapes.errors import PacketError, RungError, StapesError
from stapes.signal.folders import opened
from stapes.signal.reading import AUDIO_SUFFIXES, DEFAULT_CLIP_SECONDS, read_clips
from stapes.signal.rungs import Waveform

INPUT_SUFFIXES = AUDIO_SUFFIXES | {container.SUFFIX}


def records_of(
    path: Path, codec: Codec, clip_seconds: float = DEFAULT_CLIP_SECONDS, name: str | None = None
) -> Iterator[Record]:
    """A file's records. A damaged file yields those that are intact, and then raises.

    A recording's stream is derived from its bytes, its `name` (by default the file's) and the settings.
    """
    if holds_packets(path):
        yield from stored_records(path)
        return
    clips = read_clips(path, clip_seconds)
    with opened(path) as file:
        content = hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[arg-type]
    stream = _stream(codec, content, name or Path(path).name, float(clip_seconds))
    for clip in clips:
        try:
            packet = codec.encode(clip.sound)
        except StapesError as error:
            raise type(error)(f"{path}: the clip at {clip.start:g} s: {error}") from error
        # Rounded as a file keeps them, so that a recording and its .stapes file give equal records.
        start, seconds = (round(value * 1e6) / 1e6 for value in (clip.start, clip.sound.seconds))
        yield Record(packet, stream, clip.index, None, start, seconds)


def holds_packets(path: Path) -> bool:
    """Whether this is a `.stapes` file, by its name or its first bytes."""
    if Path(path).suffix.lower() == container.SUFFIX:
        return True
    with opened(path) as file:
        return file.read(len(container.MAGIC)) == container.MAGIC


def stored_records(path: Path) -> Iterator[Record]:
    """The intact records of a `.stapes` file; then a `PacketError`, if it is damaged."""
    with opened(path, PacketError) as file:
        try:
            yield from container.read_records(file)
        except PacketError as error:
            raise PacketError(f"{path}: {error}") from error


def recoded(record: Record, codec: Codec) -> Record:
    """The same clip in another codec: cut if the codec is embedded, or coded anew from a waveform."""
    source = packet_class(record.packet)
    if source is type(codec) and codec.shortest_prefix is not None:
        packet = record.packet[: codec.value]
    elif source.rung is Waveform:
        sound = decoder_for(record.packet, codec.weights).decode(record.packet)
        assert isinstance(sound, Waveform)
        packet = codec.encode(sound)
    else:
        raise RungError(
            f"a {source.name} packet holds a {source.rung.__name__.lower()}, and {codec.spec} is coded "
            "from sound: encode the recording itself"
        )
    return replace(record, packet=packet, stream=_stream(codec, record.stream))


def _stream(codec: Codec, *origin: str | float) -> int:
    weights = codec.weights.fingerprint.hex() if codec.weights else None
    facts = json.dumps([codec.spec, codec.version, weights, *origin])
    return int.from_bytes(hashlib.sha256(facts.encode()).digest()[:8])
