"""`stapes watch`."""

from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from stapes.cli.common.batch import Batch
from stapes.cli.common.machine_options import BearingOption, Rpm, Teeth, Vanes
from stapes.cli.common.options import (
    AsCsv,
    AsJson,
    Bitrate,
    Channel,
    CodecSpec,
    Inputs,
    MaxBytes,
    OptionalClipSeconds,
    Weights,
    Zone,
    choose_codec,
    load_weights,
    read_options,
)
from stapes.cli.common.ordered_clips import ordered_clips
from stapes.cli.common.output import Rows, counted, note, say
from stapes.errors import SettingError
from stapes.util.progress import track
from stapes.util.units import DAY, parse_seconds

if TYPE_CHECKING:
    from stapes.codecs.container import Record
    from stapes.tasks.monitor import Event, Monitor, Reading

_BATCH = 512
_LONGEST_INTERVAL = 366 * DAY


def watch(
    inputs: Inputs,
    clip: OptionalClipSeconds = None,
    every: Annotated[
        str | None,
        typer.Option(
            metavar="TIME", help="The time from one clip to the next, such as 10m. By default their own."
        ),
    ] = None,
    baseline_clips: Annotated[int, typer.Option(metavar="N", help="Running clips to learn from.")] = 50,
    model_file: Annotated[
        Path | None,
        typer.Option("--model", metavar="FILE", help="Start from this model, and learn no baseline."),
    ] = None,
    as_json: AsJson = False,
    as_csv: AsCsv = False,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw the trend and the severity: .png, .svg or .pdf.")
    ] = None,
    channel: Channel = None,
    zone: Zone = None,
    codec: CodecSpec = None,
    max_bytes: MaxBytes = None,
    bitrate: Bitrate = None,
    weights: Weights = None,
    rpm: Rpm = None,
    bearing: BearingOption = None,
    vanes: Vanes = None,
    teeth: Teeth = None,
) -> None:
    """Follow one machine through its recordings, and tell what the server would have said."""
    from stapes.archive import Archive
    from stapes.signal.reading import DEFAULT_CLIP_SECONDS
    from stapes.tasks.detect.model import Model
    from stapes.tasks.detect.plots import Chart
    from stapes.tasks.diagnose import Machine
    from stapes.tasks.monitor import Clip, Monitor
    from stapes.tasks.monitor.plots import draw_life

    rows, batch, machine = Rows(as_json, as_csv), Batch(), Machine.from_options(rpm, bearing, vanes, teeth)
    interval = None if every is None else parse_seconds(every)
    if interval is not None and not 0 < interval <= _LONGEST_INTERVAL:
        raise SettingError(f"--every takes a time above zero and up to a year, not {every!r}")
    is_named = (codec, max_bytes, bitrate) != (None, None, None)
    if is_named and model_file:
        raise SettingError("a model has its own codec: give --model or a codec, not both")
    if plot is not None:
        Chart.check_suffix(plot)
        if model_file and plot.resolve() == model_file.resolve():
            raise SettingError(f"the plot would replace the model {model_file}")
    model = None if model_file is None else Model.from_archive(Archive.load(model_file))
    monitor = Monitor(model, baseline_clips=baseline_clips, machine=machine, weights=load_weights(weights))
    named = model.codec if model else choose_codec(codec, max_bytes, bitrate, weights) if is_named else None
    clip = clip or (model.clip_seconds if model else DEFAULT_CLIP_SECONDS)
    channel = model.channel if model and channel is None else channel
    paths = [source.path for source in batch.find(inputs)]
    _, clips = ordered_clips(batch, paths, named, weights, clip, read_options(channel, zone))

    records = [record for _, record in clips]
    times, is_dated = _times(records, interval)
    fed = [Clip(r.packet, time, is_dated or bool(interval)) for r, time in zip(records, times, strict=True)]
    readings: list[Reading] = []
    for first in track(range(0, len(fed), _BATCH), "Watching"):
        readings += monitor.feed(fed[first : first + _BATCH])
        for number in range(first, len(readings)):
            (path, record), reading = clips[number], readings[number]
            if reading.verdict == "refused":
                batch.fail(f"{path} at {record.start:g} s: {reading.reason}")
            if rows.style != "text":
                rows.write(_row(number, path, record, times[number], reading), "")
                continue
            for event in reading.events:
                say(f"{_when(times[number], is_dated)}  clip {number}  {_told(event, is_dated)}")
    if readings:
        note(_summary(monitor, readings))
        if plot is not None:
            draw_life(plot, times, readings, ", ".join(path.name or str(path) for path in inputs))
    batch.finish()


def _times(records: "Sequence[Record]", interval: float | None) -> tuple[list[float], bool]:
    """Each clip's time, and whether these are dates. Clips without one follow each other."""
    own = [record.time for record in records if record.time is not None]
    is_dated = bool(own) and len(own) == len(records)
    if is_dated and interval is None:
        return own, True
    steps = [interval or record.seconds for record in records]
    return list(accumulate(steps, initial=own[0] if is_dated else 0.0))[:-1], is_dated


def _when(time: float, is_dated: bool) -> str:
    if is_dated and time < datetime(9999, 1, 1, tzinfo=UTC).timestamp():
        return f"{datetime.fromtimestamp(0, UTC) + timedelta(seconds=time):%Y-%m-%d %H:%M:%S}Z"
    days, seconds = divmod(round(time), DAY)
    return f"{days}d {timedelta(seconds=seconds)!s:0>8}"


def _told(event: "Event", is_dated: bool) -> str:
    if event.alarm is None or event.kind in ("recovering", "ended"):
        return event.text if event.kind == "recovering" else f"{event.kind}: {event.text}"
    head = f"{event.alarm.severity}, changed" if event.kind == "changed" else event.alarm.severity
    return f"{head}: {event.text} (since {_when(event.alarm.since, is_dated)})"


def _row(number: int, path: Path, record: "Record", time: float, reading: "Reading") -> dict[str, Any]:
    return {
        "clip": number,
        "file": str(path),
        "start": record.start,
        "time": time,
        "verdict": reading.verdict,
        "severity": reading.severity,
        "explanation": reading.text,
        "diagnosis": reading.diagnosis,
        "trend": reading.trend,
        "level": reading.level,
        "score": reading.score,
        "threshold": reading.threshold,
        "events": [event.kind for event in reading.events],
    }


def _summary(monitor: "Monitor", readings: "Sequence[Reading]") -> str:
    counts, last = Counter(reading.verdict for reading in readings), readings[-1]
    heard = f"{counted(len(readings), 'clip')}, {counts['silent']:,} of them stopped"
    if monitor.model is None:
        return (
            f"{heard}. Nothing could be judged at the end: the baseline has {monitor.learned_clips} of its "
            f"{monitor.baseline_clips} clips. Give a shorter --clip, --baseline-clips or --model."
        )
    alarms = sum(event.kind == "alarm" for reading in readings for event in reading.events)
    return f"{heard}; {counted(alarms, 'alarm')}. Severity at the end: {last.severity}" + (
        f" ({last.text})." if last.text else "."
    )
