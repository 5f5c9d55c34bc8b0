"""The package's plain functions. Each loads only the codec or task that it uses."""

import os
from collections.abc import Iterable, Iterator
from datetime import tzinfo
from pathlib import Path
from typing import TYPE_CHECKING, cast

from numpy.typing import ArrayLike

from stapes.archive import Archive
from stapes.codecs.registry import decoder_for, make_codec, spec_from
from stapes.errors import PacketError, SettingError
from stapes.signal.rungs import Rung, Waveform

if TYPE_CHECKING:
    from stapes.codecs.container import Record
    from stapes.signal.reading import Clip, ReadOptions
    from stapes.tasks.classify.model import Classifier
    from stapes.tasks.detect.model import Model
    from stapes.tasks.listen import SoundReport

Weights = str | os.PathLike[str] | Archive | None
"""A learned codec's weights: their file, or the `Archive` read from it once for many calls."""
TaggerName = str | os.PathLike[str] | None
"""A folder or a model on the Hugging Face hub. By default `STAPES_TAGGER`, or else mispeech/ced-tiny."""


def encode(
    samples: ArrayLike,
    rate: int,
    codec: str | None = None,
    *,
    max_bytes: int | None = None,
    bitrate: int | None = None,
    weights: Weights = None,
    tagger: TaggerName = None,
) -> bytes:
    """One clip as one packet.

    `samples` are floats with full scale at 1, or PCM integers; channels are mixed. `codec` is
    `NAME[:value]`, by default `digest:51`. `max_bytes` is a digest's budget, and `bitrate` the
    ceiling of `mel` in bit/s. `tagger` is for `tags`.
    """
    chosen = make_codec(spec_from(codec, max_bytes, bitrate), _loaded(weights))
    if tagger is not None:
        from stapes.codecs.tags import TagsCodec

        if not isinstance(chosen, TagsCodec):
            raise SettingError(f"the {chosen.name} codec takes no tagger")
        chosen.tagger_name = tagger
    return chosen.encode(Waveform.from_samples(samples, rate))


def decode(packet: bytes, weights: Weights = None) -> Rung:
    """What a packet holds: a `Waveform`, a `Spectrogram`, a `Digest` or `Tags`."""
    return decoder_for(packet, _loaded(weights)).decode(packet)


def listen(packet: bytes, calibration: float = 0.0, *, tagger: TaggerName = None) -> "SoundReport":
    """The sounds in a `tags` packet, their sources and its A-weighted levels, plus `calibration` dB.

    A digest or a `mel` packet gives only an estimate of LAeq. One that holds a waveform is tagged first.
    """
    from stapes.codecs.tags import TagsCodec
    from stapes.tasks.listen import check_calibration, report_packet

    check_calibration(calibration)
    codec = TagsCodec()
    codec.tagger_name = tagger
    return report_packet(packet, codec, calibration)


def read_clips(
    path: str | os.PathLike[str],
    clip_seconds: float = 10.0,
    *,
    channel: int | None = None,
    zone: str | tzinfo | None = None,
) -> Iterator["Clip"]:
    """A recording's intact clips; then an `AudioError`, if any sound was lost.

    `channel` counts from 1; by default all are mixed. `zone`, such as `"Europe/Paris"` or `"UTC-5"`, serves
    where the recorder stated none; by default it is this machine's.
    """
    from stapes.signal import reading

    return reading.read_clips(_path(path), clip_seconds, _read_options(channel, zone))


def encode_file(
    path: str | os.PathLike[str],
    codec: str | None = None,
    *,
    max_bytes: int | None = None,
    bitrate: int | None = None,
    weights: Weights = None,
    clip_seconds: float = 10.0,
    channel: int | None = None,
    zone: str | tzinfo | None = None,
) -> Iterator["Record"]:
    """The records that `stapes encode` makes of a file. The options are as in `encode` and `read_clips`."""
    from stapes.codecs.files.records import holds_packets, recoded, records_of

    chosen = make_codec(spec_from(codec, max_bytes, bitrate), _loaded(weights))
    records = records_of(_path(path), chosen, clip_seconds, options=_read_options(channel, zone))
    return (recoded(record, chosen) for record in records) if holds_packets(_path(path)) else records


def read_records(path: str | os.PathLike[str]) -> Iterator["Record"]:
    """The intact records of a `.stapes` file; then a `PacketError`, if it is damaged."""
    from stapes.codecs.files.records import stored_records

    return stored_records(_path(path))


def write_records(path: str | os.PathLike[str], records: Iterable["Record"]) -> int:
    """Write a `.stapes` file, and return the number of its records. A failure leaves `path` as it was."""
    from stapes.codecs import container
    from stapes.util.atomic_write import replacing

    def checked() -> Iterator["Record"]:
        count = 0
        for record in records if isinstance(records, Iterable) else [None]:
            if not isinstance(record, container.Record):
                raise PacketError("write_records takes many `Record`s, such as those of `encode_file`")
            count += 1
            yield record
        if not count:
            raise PacketError("there is no record to write")

    if _path(path).suffix.lower() != container.SUFFIX:  # It might be the recording itself.
        raise SettingError(f"the name of a file of records ends in {container.SUFFIX}, unlike {path}")
    with replacing(_path(path)) as file:
        return container.write_records(file, checked())


def learn(
    healthy_packets: Iterable[bytes],
    false_alarms: float | None = None,
    *,
    detector: str = "nearest",
    weights: Weights = None,
    preset: str = "quick",
    device: str = "auto",
    seed: int = 0,
) -> "Model":
    """A machine's model, from packets of its healthy sound in time order.

    `false_alarms` is the share of healthy clips that may be flagged: by default the lowest, down to 0.01,
    that the number of packets supports. Silent clips, and those of another length or bandwidth than most,
    are left out. `preset`, `device` and `seed` are for the neural detectors.
    """
    from stapes.nn.training import Preset, Training
    from stapes.tasks.detect.base import detector_class
    from stapes.tasks.detect.learning import codec_of, learn_model

    if isinstance(healthy_packets, bytes | str) or not isinstance(healthy_packets, Iterable):
        raise PacketError(f"learn takes many packets, such as a list, not {type(healthy_packets).__name__}")
    packets = list(healthy_packets)
    training = Training(cast(Preset, preset), device, seed)
    codec = codec_of(packets, _loaded(weights))
    return learn_model(packets, codec, detector_class(detector), training, false_alarms).model


def load(path: str | os.PathLike[str]) -> "Model | Classifier":
    """The model that `stapes learn`, `stapes train` or a model's `save` wrote."""
    archive = _opened(path)
    if archive.kind == "classifier":
        from stapes.tasks.classify.model import Classifier

        return Classifier.from_archive(archive)
    from stapes.tasks.detect.model import Model

    return Model.from_archive(archive)


def _path(path: str | os.PathLike[str]) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise SettingError(f"a file is named by its path, not by {type(path).__name__}")
    return Path(path)


def _read_options(channel: int | None, zone: str | tzinfo | None) -> "ReadOptions":
    from stapes.signal.reading import ReadOptions
    from stapes.signal.reading.timestamps import parse_zone

    return ReadOptions(channel, parse_zone(zone))


def _opened(path: str | os.PathLike[str]) -> Archive:
    if not isinstance(path, str | os.PathLike):
        raise SettingError(f"a model or weights are named by their file's path, not by {type(path).__name__}")
    return Archive.load(Path(path))


def _loaded(weights: Weights) -> Archive | None:
    return weights if weights is None or isinstance(weights, Archive) else _opened(weights)
