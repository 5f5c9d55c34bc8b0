"""`stapes train` and `stapes classify`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from stapes.cli.common.batch import Batch
from stapes.cli.common.options import (
    AsCsv,
    AsJson,
    Bitrate,
    Channel,
    CodecSpec,
    Inputs,
    OptionalClipSeconds,
    TaggerName,
    Weights,
    Zone,
    choose_codec,
    load_model,
    read_options,
)
from stapes.cli.common.output import Rows, counted, note, say
from stapes.cli.common.overwriting import check_archive_output
from stapes.cli.common.training_options import (
    DeviceOption,
    LabelledArgument,
    PresetOption,
    SeedOption,
    training_for,
)
from stapes.util.atomic_write import replacing
from stapes.util.extras import require_extra

if TYPE_CHECKING:
    from stapes.codecs.container import Record
    from stapes.tasks.classify.head.training import FittedHead
    from stapes.tasks.classify.learning import Learned
    from stapes.tasks.classify.model import Naming
    from stapes.tasks.classify.training_clips import Gathered

NetworkOption = Annotated[
    str | None,
    typer.Option(
        "--network",
        metavar="NAME_OR_FOLDER",
        help="A pretrained timm model, or a folder that holds one; by default resnet18.tv_in1k, "
        "or head for tags. Or the two-stage paper's: acdnet, cnn-waveform, cnn-compressed, "
        "three-mel:NAME, ensemble.",
        rich_help_panel="Training",
    ),
]

_DEFAULT_SPEC = "mel:400"
_FEW_HELD_OUT = 20


def train(
    labelled: LabelledArgument,
    output: Annotated[Path, typer.Option("-o", "--out", metavar="MODEL", help="The model file to write.")],
    codec: CodecSpec = None,
    bitrate: Bitrate = None,
    weights: Weights = None,
    tagger: TaggerName = None,
    network: NetworkOption = None,
    preset: PresetOption = "quick",
    device: DeviceOption = "auto",
    seed: SeedOption = 0,
    channel: Channel = None,
) -> None:
    """Train a classifier on labelled recordings, as a codec delivers them (by default mel:400)."""
    from stapes.tasks.classify.base import DEFAULT_NETWORK, HEAD, make_network
    from stapes.tasks.classify.confusion import confusion_picture
    from stapes.tasks.classify.datasets.discovery import find_labelled
    from stapes.tasks.classify.model import KIND

    check_archive_output(output, KIND)
    training = training_for(output, preset, device, seed)
    chosen = choose_codec(codec, None, bitrate, weights, _DEFAULT_SPEC)
    network = network or (HEAD if chosen.name == "tags" else DEFAULT_NETWORK)
    if network != HEAD:
        require_extra("train", "stapes train")
    learner = make_network(network)
    batch = Batch()
    found = find_labelled(labelled, batch.fail).on_channel(read_options(channel).channel)
    learned: Learned | FittedHead
    if network == HEAD:
        from stapes.tasks.classify.head.training import fit_head, gather_packets

        learner.prepare(chosen)
        sifted = gather_packets(found.entries, chosen.value, batch.fail)
        learned = fit_head(sifted.clips, chosen.value, found.groupings, seed)
        _note_left_out(sifted)
    else:
        from stapes.tasks.classify.learning import learn_classifier

        learned = learn_classifier(found, chosen, learner, training, batch.fail)
        _note_left_out(learned.gathered)
    learned.model.save(output)
    _print_accuracy(learned)
    picture = output.with_name(f"{output.name}.confusion.png")
    with replacing(picture) as file:
        title = f"Held-out clips through {chosen.spec}"
        file.write(confusion_picture(learned.confusions[chosen.spec], learned.model.labels, title))
    note(f"The model is {output}, and its confusion picture {picture}")
    batch.finish()


def classify(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A model from stapes train.")],
    inputs: Inputs,
    as_json: AsJson = False,
    as_csv: AsCsv = False,
    clip: OptionalClipSeconds = None,
    tagger: TaggerName = None,
    channel: Channel = None,
    zone: Zone = None,
) -> None:
    """Name the sound in each clip: the five likeliest classes, or unknown."""
    from stapes.codecs.files.records import holds_packets, records_of
    from stapes.signal.reading import DEFAULT_CLIP_SECONDS
    from stapes.tasks.classify.model import Classifier

    rows, reading = Rows(as_json, as_csv), read_options(channel, zone, pad=True)
    classifier = Classifier.from_archive(load_model(model))
    batch = Batch()
    for source in batch.walk(inputs, "Classifying"):
        with batch.attempt(source.path):
            if clip is not None and holds_packets(source.path):
                note(
                    f"{source.path}: --clip cuts only recordings; these packets keep the clips that they have"
                )
            for record in records_of(
                source.path, classifier.codec, clip or DEFAULT_CLIP_SECONDS, options=reading
            ):
                with batch.attempt(source.path):
                    naming = classifier.classify(record.packet)
                    rows.write(_row(source.path, record, naming, as_csv), _text(source.path, record, naming))
    batch.finish()


def _print_accuracy(learned: "Learned | FittedHead") -> None:
    model = learned.model
    counts = learned.confusions[model.codec.spec]
    width = max(len(label) for label in [*model.labels, "class"])
    say(f"{'class':<{width}}  trained on  held out  accuracy")
    for at, label in enumerate(model.labels):
        held = counts[at].sum()
        accuracy = f"{counts[at, at] / held:.0%}" if held else "-"
        say(f"{label:<{width}}  {learned.trained_on[at]:>10}  {held:>8}  {accuracy:>8}")
    for spec, matrix in learned.confusions.items():
        held = matrix.sum(axis=1)
        by_class = (matrix.diagonal()[held > 0] / held[held > 0]).mean()
        say(
            f"{spec}: {matrix.trace() / held.sum():.1%} of {held.sum():,} held-out clips right, "
            f"{by_class:.1%} as a mean over classes"
        )
    if untested := [label for label, row in zip(model.labels, counts, strict=True) if not row.any()]:
        note(f"Not tested, for lack of a second recording: {', '.join(untested)}")
    if counts.sum() < _FEW_HELD_OUT:
        note("With so few clips held out, the accuracy, the probabilities and the unknown flag are rough")


def _note_left_out(gathered: "Gathered[Any]") -> None:
    for count, what in (
        (gathered.silent, "silent or far below the rest of the file"),
        (gathered.copies, "copied"),
    ):
        if count:
            note(f"Left out as {what}: {counted(count, 'clip')}")


def _row(path: Path, record: "Record", naming: "Naming", flat: bool) -> dict[str, Any]:
    top = [{"label": label, "probability": round(probability, 4)} for label, probability in naming.top]
    row = {
        "file": path,
        "start": record.start,
        "seconds": record.seconds,
        "time": record.time,
        **top[0],
        "unknown": naming.unknown,
        "doubt": naming.doubt or None,
        **naming.groups,
        "level": round(naming.level, 1),
    }
    if not flat:
        return row | {"top": top}
    return row | {
        f"{key}_{rank}": value for rank, guess in enumerate(top[1:], 2) for key, value in guess.items()
    }


def _text(path: Path, record: "Record", naming: "Naming") -> str:
    minutes, seconds = divmod(round(record.start, 1), 60)
    guesses = [f"{label} {probability:.0%}" for label, probability in naming.top]
    groups = [
        group if name == "group" else f"{name}-{group}" for name, group in naming.groups.items() if group
    ]
    if naming.unknown:
        verdict = f"unknown ({naming.doubt}); nearest: {', '.join(guesses)}"
    else:
        verdict = ", ".join([guesses[0] + f" ({', '.join(groups)})" * bool(groups), *guesses[1:]])
    return f"{path}  {minutes:.0f}:{seconds:04.1f}  {naming.level:.0f} dB  {verdict}"
