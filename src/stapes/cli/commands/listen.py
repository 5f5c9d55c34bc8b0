"""`stapes listen`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from stapes.cli.common.batch import Batch, encoding
from stapes.cli.common.options import (
    AsCsv,
    AsJson,
    Channel,
    Inputs,
    OptionalClipSeconds,
    TaggerName,
    Zone,
    read_options,
)
from stapes.cli.common.output import Rows, note

if TYPE_CHECKING:
    from stapes.codecs.container import Record
    from stapes.tasks.listen import SoundReport

_COLUMNS_OF_TAGS = 5


def listen(
    inputs: Inputs,
    as_json: AsJson = False,
    as_csv: AsCsv = False,
    calibration: Annotated[
        float | None,
        typer.Option(
            metavar="DB",
            help="Add this to every level, to get dB SPL: a calibrator's level less the LAeq shown for it.",
        ),
    ] = None,
    tagger: TaggerName = None,
    clip: OptionalClipSeconds = None,
    channel: Channel = None,
    zone: Zone = None,
) -> None:
    """Name the sounds in each clip and measure its A-weighted levels, with no training."""
    from stapes.codecs.files.records import holds_packets
    from stapes.codecs.tags import TagsCodec
    from stapes.signal.reading import DEFAULT_CLIP_SECONDS
    from stapes.tasks.listen import check_calibration, report_packet

    rows, codec, batch = Rows(as_json, as_csv), TagsCodec(), Batch()
    check_calibration(calibration or 0)
    options = read_options(channel, zone)
    with encoding(batch.find(inputs), "Listening", codec, clip or DEFAULT_CLIP_SECONDS, options) as encoded:
        for source, records in encoded:
            with batch.attempt(source.path):
                is_recording = not holds_packets(source.path)
                if clip is not None and not is_recording:
                    note(f"{source.path}: --clip cuts only recordings; these packets keep their clips")
                for record in records:
                    with batch.attempt(source.path):
                        heard = report_packet(record.packet, codec, calibration or 0)
                        row = _row(source.path, record, heard, calibration is not None, as_csv)
                        rows.write(row, _text(source.path, record, heard, calibration is not None))
    batch.finish()


def _row(path: Path, record: "Record", heard: "SoundReport", calibrated: bool, flat: bool) -> dict[str, Any]:
    tags = [tag._replace(probability=round(tag.probability, 4))._asdict() for tag in heard.tags]
    row = {
        "file": path,
        "start": record.start,
        "seconds": record.seconds,
        "time": record.time,
        "laeq": heard.laeq,
        "lafmax": heard.lafmax,
        "la90": heard.la90,
        "calibrated": calibrated,
        "estimate": heard.estimate,
        "source": heard.source,
        "pollution": heard.pollution,
    }
    if not flat:
        return row | {"sources": {name: round(p, 4) for name, p in heard.sources.items()}, "tags": tags}
    return row | {
        f"{key}_{rank}" if rank > 1 else key: tags[rank - 1][key] if rank <= len(tags) else None
        for rank in range(1, _COLUMNS_OF_TAGS + 1)
        for key in ("label", "probability")
    }


def _text(path: Path, record: "Record", heard: "SoundReport", calibrated: bool) -> str:
    from stapes.tasks.listen import HEARD

    minutes, seconds = divmod(round(record.start, 1), 60)
    place, unit = f"{path}  {minutes:.0f}:{seconds:04.1f}", "dB(A)" if calibrated else "dBFS(A)"
    if heard.estimate:
        return f"{place}  LAeq about {heard.laeq:.0f} {unit}, an estimate; only tags packets name sounds"
    levels = f"LAeq {heard.laeq:.1f}  LAFmax {heard.lafmax:.1f}  LA90 {heard.la90:.1f} {unit}"
    named = [f"{tag.label} {tag.probability:.0%}" for tag in heard.tags if tag.probability >= HEARD]
    source = f"[{heard.source}{', pollution-related' * bool(heard.pollution)}] " if heard.source else ""
    return f"{place}  {levels}  {source}{'; '.join(named[:_COLUMNS_OF_TAGS]) or 'nothing recognised'}"
