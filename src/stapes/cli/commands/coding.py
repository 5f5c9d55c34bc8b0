"""`encode`, `decode` and `info`."""

import os
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from stapes.cli.common import options
from stapes.cli.common.batch import Batch, Source, encoding
from stapes.cli.common.output import Rows, counted, note
from stapes.cli.common.overwriting import check_replaceable
from stapes.errors import OutputError, PacketError, SettingError
from stapes.util.atomic_write import replacing
from stapes.util.progress import track

if TYPE_CHECKING:
    from stapes.codecs.base import Codec
    from stapes.codecs.container import Record


def encode(
    inputs: options.Inputs,
    out: Annotated[str, typer.Option("-o", "--out", metavar="OUT", help="A folder, or a .stapes file.")],
    codec: options.CodecSpec = None,
    max_bytes: options.MaxBytes = None,
    bitrate: options.Bitrate = None,
    weights: options.Weights = None,
    tagger: options.TaggerName = None,
    clip: options.ClipSeconds = 10.0,
    channel: options.Channel = None,
    zone: options.Zone = None,
) -> None:
    """Compress recordings into .stapes files. The default codec is digest:51."""
    from stapes.cli.common.encode_targets import plan_targets
    from stapes.codecs.container import write_records

    chosen = options.choose_codec(codec, max_bytes, bitrate, weights)
    batch, reading = Batch(), options.read_options(channel, zone)
    files = clips = size = 0
    targets = dict(plan_targets(batch, inputs, out, weights))
    with encoding(list(targets), "Encoding", chosen, clip, reading) as encoded:
        for source, made in encoded:
            with batch.attempt(source.path):
                target, failures = targets[source], batch.failures
                records = _encoded(batch, source, chosen, made)
                if first := next(records, None):
                    with replacing(target) as file:
                        written = write_records(file, chain([first], records)), file.tell()
                        if batch.failures > failures and target.exists():
                            raise OutputError(f"the earlier {target} is kept, since it may hold more")
                    files, clips, size = files + 1, clips + written[0], size + written[1]
    if files:
        sizes = f"{counted(size, 'byte')} in {counted(files, 'file')}"
        note(f"Wrote {counted(clips, 'clip')} as {chosen.description}: {sizes}.")
    batch.finish()


def _encoded(batch: Batch, source: Source, codec: "Codec", made: Iterator["Record"]) -> Iterator["Record"]:
    """The records that an input gives. A failure is reported and ends them, so that those are kept."""
    from stapes.codecs.files.records import holds_packets, recoded

    with batch.attempt(source.path):
        if holds_packets(source.path):
            yield from (recoded(record, codec) for record in track(made, "Packets"))
        else:
            yield from made


def decode(
    file: Annotated[
        Path, typer.Argument(metavar="FILE", readable=False, help="A .stapes file, or one packet.")
    ],
    out: Annotated[Path, typer.Option("-o", "--out", metavar="OUT", help="A .wav, .npy or .png file.")],
    weights: options.Weights = None,
) -> None:
    """Turn a .stapes file into sound (.wav), an array (.npy) or a picture (.png)."""
    from stapes.codecs.files.timeline import open_timeline
    from stapes.codecs.files.writers import is_decoded_sound, writer_for

    write = writer_for(out)
    if os.path.realpath(out) == os.path.realpath(file):
        raise SettingError(f"the output would replace the input {file}")
    if out.suffix.lower() == ".wav":  # It may be the very recording that the packets were made from.
        check_replaceable(out, "sound that Stapes decoded", is_decoded_sound)
    loaded = options.load_weights(weights)
    batch = Batch()
    with batch.attempt(file), open_timeline(file, loaded, batch.fail) as timeline, replacing(out) as output:
        write(timeline, output)
    batch.finish()


def info(
    files: Annotated[
        list[Path],
        typer.Argument(metavar="FILE...", readable=False, help=".stapes files, or folders of them."),
    ],
    as_json: options.AsJson = False,
    as_csv: options.AsCsv = False,
) -> None:
    """List the clips in .stapes files."""
    from stapes.codecs.container import SUFFIX
    from stapes.codecs.files.records import stored_records

    rows, batch = Rows(as_json, as_csv), Batch()
    for source in batch.walk(files, "Reading", {SUFFIX}):
        with batch.attempt(source.path):
            for record in stored_records(source.path):
                with batch.attempt(source.path):
                    row = _described(source.path, record)
                    rows.write(row, _INFO_LINE.format_map(row) + (f"  {row['time']}" if row["time"] else ""))
    batch.finish()


_INFO_LINE = (
    "{file}  at {start:.3f} s  {description}  {bytes} bytes  {seconds:.3f} s  {bitrate:.1f} bit/s  "
    "id {stream}/{sequence}"
)


def _described(path: Path, record: "Record") -> dict[str, Any]:
    from stapes.codecs.header import split
    from stapes.codecs.registry import packet_class

    name, version, _ = split(record.packet)
    description = name
    with suppress(PacketError):  # A packet is listed even if its codec is not installed.
        kind = packet_class(record.packet)
        description = kind.description_of(kind.body(record.packet))
    time = None if record.time is None else datetime.fromtimestamp(record.time, UTC)
    return {
        "file": str(path),
        "start": record.start,
        "codec": name,
        "version": version,
        "description": description,
        "bytes": len(record.packet),
        "seconds": record.seconds,
        "bitrate": round(8 * len(record.packet) / record.seconds, 2),
        "stream": f"{record.stream:016x}",
        "sequence": record.sequence,
        "time": time and time.isoformat(timespec="milliseconds"),
    }
