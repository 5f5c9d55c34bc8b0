"""`stapes learn` and `stapes check`."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from statistics import median_high
from typing import TYPE_CHECKING, Annotated, Any

import typer

from stapes.cli.common.batch import Batch, encoding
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
    load_model,
    read_options,
)
from stapes.cli.common.ordered_clips import ordered_clips
from stapes.cli.common.output import Rows, counted, note, say
from stapes.cli.common.overwriting import check_archive_output
from stapes.cli.common.training_options import DeviceOption, PresetOption, SeedOption, training_for
from stapes.errors import ModelError, PacketError, SettingError, StapesError
from stapes.util.batching import batched

if TYPE_CHECKING:
    from stapes.codecs.container import Record
    from stapes.tasks.detect.model import Model
    from stapes.tasks.detect.verdict import Judgement, Verdict

_LEFT_OUT_NAMED = 10
_FLAGGED_STATUS = 3


def learn(
    healthy: Annotated[
        list[Path],
        typer.Argument(
            metavar="HEALTHY...", readable=False, help="Healthy sound: files or folders, in time order."
        ),
    ],
    output: Annotated[Path, typer.Option("-o", "--out", metavar="MODEL", help="The model file to write.")],
    codec: CodecSpec = None,
    max_bytes: MaxBytes = None,
    bitrate: Bitrate = None,
    weights: Weights = None,
    clip: OptionalClipSeconds = None,
    channel: Channel = None,
    zone: Zone = None,
    false_alarms: Annotated[
        float | None,
        typer.Option(
            metavar="RATE",
            help="The share of healthy clips that may be flagged, such as 0.05. "
            "By default the lowest, down to 0.01, that the number of clips supports.",
        ),
    ] = None,
    detector: Annotated[
        str, typer.Option(metavar="NAME", help="nearest, paper, paper-top or dcase.")
    ] = "nearest",
    preset: PresetOption = "quick",
    device: DeviceOption = "auto",
    seed: SeedOption = 0,
) -> None:
    """Learn what a healthy machine sounds like."""
    from stapes.signal.reading import DEFAULT_CLIP_SECONDS
    from stapes.tasks.detect.base import detector_class
    from stapes.tasks.detect.learning import check_request, clip_length, learn_model
    from stapes.tasks.detect.model import KIND

    kind, training = detector_class(detector), training_for(output, preset, device, seed)
    is_named = (codec, max_bytes, bitrate) != (None, None, None)
    named = choose_codec(codec, max_bytes, bitrate, weights) if is_named else None
    check_request(kind, named, false_alarms)
    check_archive_output(output, KIND)
    batch = Batch()
    paths = [source.path for source in batch.find(healthy)]

    clip = clip or DEFAULT_CLIP_SECONDS
    chosen, clips = ordered_clips(batch, paths, named, weights, clip, read_options(channel, zone))
    if not clips:
        raise ModelError("there is no healthy clip to learn from")
    clip = clip_length(median_high(record.seconds for _, record in clips), clip)
    learned = learn_model([record.packet for _, record in clips], chosen, kind, training, false_alarms, clip)
    model = learned.model
    model.channel = channel
    model.save(output)

    for index, reason in islice(learned.left_out.items(), _LEFT_OUT_NAMED):
        note(f"left out {clips[index][0]} at {clips[index][1].start:g} s: {reason}")
    if len(learned.left_out) > _LEFT_OUT_NAMED:
        note(f"left out {counted(len(learned.left_out), 'clip')} in all")
    for path, record in (clips[index] for index in learned.strays):
        note(
            f"{path} at {record.start:g} s is unlike all other clips, and has no say in the threshold. "
            "Listen to it; if it is not the healthy machine, learn again without it."
        )
    say(
        f"Learned from {counted(learned.clips, 'healthy clip')} of {clip:.3g} s "
        f"through {chosen.description}, with the {model.detector_name} detector."
    )
    say(f"False-alarm rate: {100 * model.false_alarms:.2g}% (threshold {model.threshold():.3g}).")
    say(f"Wrote {output}.")
    batch.finish()


def check(
    model_file: Annotated[Path, typer.Argument(metavar="MODEL", readable=False, help="A file from `learn`.")],
    inputs: Inputs,
    as_json: AsJson = False,
    as_csv: AsCsv = False,
    plot: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Draw the scores and the worst clip: .png, .svg or .pdf."),
    ] = None,
    fail_if_flagged: Annotated[
        bool, typer.Option("--fail-if-flagged", help="Exit with status 3 if a clip is flagged.")
    ] = False,
    channel: Channel = None,
    zone: Zone = None,
    rpm: Rpm = None,
    bearing: BearingOption = None,
    vanes: Vanes = None,
    teeth: Teeth = None,
) -> None:
    """Flag the clips that do not sound healthy, and say what changed."""
    from stapes.tasks.detect.model import Model
    from stapes.tasks.detect.plots import Chart
    from stapes.tasks.diagnose import Machine

    machine = Machine.from_options(rpm, bearing, vanes, teeth)
    rows, batch = Rows(as_json, as_csv), Batch()
    if plot is not None:
        Chart.check_suffix(plot)
        if plot.resolve() == model_file.resolve():
            raise SettingError(f"the plot would replace the model {model_file}")
    model = Model.from_archive(load_model(model_file))
    chart, reading = Chart(model), read_options(model.channel if channel is None else channel, zone)
    with encoding(batch.find(inputs), "Checking", model.codec, model.clip_seconds, reading) as encoded:
        for source, records in encoded:
            with batch.attempt(source.path):
                for record, judged in _judged(model, records):
                    place = f"{source.path} at {record.start:g} s"
                    if isinstance(judged, ModelError | PacketError):
                        batch.fail(f"{place}: {judged}")
                        continue
                    if isinstance(judged, StapesError):
                        raise judged
                    verdict = model.explain(judged, machine)
                    rows.write(
                        _row(source.path, record, verdict), f"{place}  score {verdict.score:.2f}  {verdict}"
                    )
                    chart.add(place, verdict)

    if counts := chart.counts():
        note(
            f"{counted(counts.total(), 'clip')}: {counts['healthy']} healthy, {counts['anomaly']} flagged, "
            f"{counts['silent']} silent. About {100 * model.false_alarms:.2g}% of healthy clips are flagged."
        )
        if plot is not None:
            chart.save(plot)
    batch.finish()
    if fail_if_flagged and counts["anomaly"]:
        raise typer.Exit(_FLAGGED_STATUS)


def _judged(
    model: "Model", records: Iterator["Record"]
) -> Iterator[tuple["Record", "Judgement | StapesError"]]:
    """Digests go in batches. Other packets would gain little, and their rows would be long in coming."""
    from stapes.codecs.digest import DigestCodec
    from stapes.tasks.detect.model import CLIPS_AT_ONCE

    for some in batched(records, CLIPS_AT_ONCE if isinstance(model.codec, DigestCodec) else 1):
        yield from zip(some, model.judge([record.packet for record in some]), strict=True)


def _row(path: Path, record: "Record", verdict: "Verdict") -> dict[str, Any]:
    return {
        "file": str(path),
        "start": record.start,
        "score": verdict.score,
        "anomaly": verdict.anomaly,
        "state": verdict.state,
        "threshold": verdict.threshold,
        "explanation": verdict.explanation,
        "bytes": len(record.packet),
        "seconds": record.seconds,
        "time": record.time,
        "diagnosis": verdict.diagnosis,
        "evidence": verdict.evidence,
    }
