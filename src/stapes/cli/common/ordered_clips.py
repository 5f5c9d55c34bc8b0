"""One machine's inputs as packets of one codec, in time order."""

from pathlib import Path
from typing import TYPE_CHECKING

from stapes.cli.common.batch import Batch, Source, encoding
from stapes.cli.common.options import choose_codec, load_weights
from stapes.util.progress import track

if TYPE_CHECKING:
    from stapes.codecs.base import Codec
    from stapes.codecs.container import Record
    from stapes.signal.reading import ReadOptions


def ordered_clips(
    batch: Batch,
    paths: list[Path],
    codec: "Codec | None",
    weights: Path | None,
    clip_seconds: float,
    reading: "ReadOptions",
) -> "tuple[Codec, list[tuple[Path, Record]]]":
    """Each clip once, in time order. Unless a codec is named, recordings are coded as the packets are."""
    from stapes.codecs.adapt import needs_recoding
    from stapes.codecs.files.records import holds_packets, recoded, stored_records
    from stapes.tasks.detect.learning import codec_of

    found: dict[Path, list[Record]] = {path: [] for path in paths}
    recordings = []
    for path in track(paths, "Reading"):
        with batch.attempt(path):
            if not holds_packets(path):
                recordings.append(Source(path, Path(path.name)))
                continue
            for record in stored_records(path):
                with batch.attempt(path):
                    must_recode = needs_recoding(record.packet, codec)
                    found[path].append(recoded(record, codec) if codec and must_recode else record)
    if codec is None:
        stored = [record.packet for records in found.values() for record in records]
        codec = codec_of(stored, load_weights(weights)) if stored else choose_codec(None, None, None, weights)
    with encoding(recordings, "Encoding", codec, clip_seconds, reading) as encoded:
        for source, made in encoded:
            with batch.attempt(source.path):
                for record in made:
                    found[source.path].append(record)

    clips = list(
        {(r.stream, r.sequence): (path, r) for path, records in found.items() for r in records}.values()
    )
    if all(record.time is not None for _, record in clips):
        clips.sort(key=lambda clip: clip[1].time or 0)
    return codec, clips
