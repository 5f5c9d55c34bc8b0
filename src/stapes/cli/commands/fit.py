"""`stapes fit`: train a learned codec's weights on a folder of recordings."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from stapes.cli.common.batch import Batch
from stapes.cli.common.options import Channel, Classes, Folds
from stapes.cli.common.output import counted, note, say
from stapes.cli.common.overwriting import check_archive_output
from stapes.cli.common.training_options import DeviceOption, PresetOption, SeedOption, training_for
from stapes.errors import AudioError, SettingError
from stapes.util.extras import require_extra

if TYPE_CHECKING:
    from stapes.codecs.video import Standard
    from stapes.nn.training import Training
    from stapes.papers.fit import CodecTrainer

# The os.path tests answer "no" where permission is lacking, and those of pathlib raise.
# ruff: noqa: PTH112

app = typer.Typer(help="Train a learned codec's weights on recordings.", no_args_is_help=True)

_Output = Annotated[Path, typer.Option("-o", "--out", metavar="WEIGHTS", help="The file to write.")]


@app.command()
def fcm(
    folder: Annotated[
        Path, typer.Argument(metavar="FOLDER", help="Recordings, at any depth. Test folders are left out.")
    ],
    output: _Output,
    preset: PresetOption = "quick",
    device: DeviceOption = "auto",
    seed: SeedOption = 0,
    channel: Channel = None,
    inner: Annotated[
        str | None,
        typer.Option(metavar="vvc|hevc", help="The inner video codec: vvc if vvencFFapp is on PATH."),
    ] = None,
    backbone: Annotated[
        str | None,
        typer.Option(metavar="NAME_OR_FOLDER", help="A timm ResNet, or a folder that holds one."),
    ] = None,
) -> None:
    """Train the feature codec. After a kill, the same command goes on from its checkpoint."""
    from stapes.papers.fit import fcm_trainer

    training = training_for(output, preset, device, seed)
    if not os.path.isdir(folder):
        raise SettingError(f"{folder} is not a folder")
    check_archive_output(output, "fcm")
    require_extra("train", "training the fcm codec")
    standard = _inner_codec(inner)
    batch = Batch()
    paths = _training_files(folder, batch)
    trainer = fcm_trainer(training, standard, backbone)
    fingerprint = _fit(trainer, folder, paths, channel, training, output, batch)
    say(f"{output}: fcm weights {fingerprint}, with {standard.upper()} inside")
    batch.finish()


@app.command()
def twostage(
    folder: Annotated[
        Path,
        typer.Argument(
            metavar="FOLDER",
            help="Recordings, at any depth; test folders are left out. With --class or --fold, labelled "
            "recordings as `stapes train` takes them.",
        ),
    ],
    output: _Output,
    classes: Classes = None,
    folds: Folds = None,
    preset: PresetOption = "quick",
    device: DeviceOption = "auto",
    seed: SeedOption = 0,
    channel: Channel = None,
) -> None:
    """Train the two-stage codec. After a kill, the same command goes on from its checkpoint."""
    from stapes.papers.fit import twostage_trainer

    training = training_for(output, preset, device, seed)
    if not (classes or folds or os.path.isdir(folder)):
        raise SettingError(f"{folder} is not a folder")
    check_archive_output(output, "twostage")
    require_extra("train", "training the twostage codec")
    batch = Batch()
    if classes or folds:
        from stapes.tasks.classify.datasets.selection import select_groups

        groups = select_groups(folder, classes or [], folds or [], batch.fail)
        paths = sorted({path for group in groups.values() for path in group})
    else:
        paths = _training_files(folder, batch)
    fingerprint = _fit(twostage_trainer(training), folder, paths, channel, training, output, batch)
    say(f"{output}: twostage weights {fingerprint}")
    batch.finish()


def _fit(
    trainer: "CodecTrainer",
    folder: Path,
    paths: list[Path],
    channel: int | None,
    training: "Training",
    output: Path,
    batch: Batch,
) -> str:
    """Write the weights, and return their fingerprint as packets show it."""
    from stapes.codecs.learned import short_fingerprint
    from stapes.nn.loop import choose_device
    from stapes.papers.fit import fit_codec

    device = choose_device(training.device)

    def announce(clips: int) -> None:
        note(f"Training the {training.preset} preset on {counted(clips, 'clip')}, on {device}.")

    weights = fit_codec(trainer, paths, training.seed, channel, batch.fail, announce)
    if weights is None:
        raise AudioError(f"{folder}: no recording in it holds sound to train on")
    weights.save(output)
    return short_fingerprint(weights).hex()


def _training_files(folder: Path, batch: Batch) -> list[Path]:
    from stapes.papers.training_sample import is_held_out
    from stapes.signal.reading import AUDIO_SUFFIXES
    from stapes.signal.reading.folders import find_files

    found = find_files(folder, AUDIO_SUFFIXES, batch.fail)
    paths = [path for path in found if not is_held_out(path, folder)]
    if len(paths) < len(found):
        note(f"Leaving out {counted(len(found) - len(paths), 'recording')} in test folders.")
    if not paths:
        raise AudioError(f"{folder}: the folder holds no recording to train on")
    return paths


def _inner_codec(wanted: str | None) -> "Standard":
    from stapes.codecs.video import VVC_ENCODER, has_encoder, require_encoder

    name = (wanted or ("vvc" if has_encoder("vvc") else "hevc")).lower()
    if name not in ("vvc", "hevc"):
        raise SettingError(f"--inner must be vvc or hevc, not {wanted!r}")
    standard: Standard = "vvc" if name == "vvc" else "hevc"
    require_encoder(standard)
    if not wanted:
        note(f"The inner codec is {name.upper()}, as {VVC_ENCODER} is {'not ' * (name != 'vvc')}on PATH.")
    return standard
