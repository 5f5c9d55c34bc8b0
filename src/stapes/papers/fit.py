"""From recordings to a learned codec's weights. It loads without PyTorch."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from stapes.archive import Archive
from stapes.codecs.provenance import Sources
from stapes.codecs.video import Standard
from stapes.errors import StapesError
from stapes.nn.training import Training
from stapes.papers.training_sample import sample_clips
from stapes.signal.rungs import Waveform
from stapes.util.arrays import Floats


class CodecTrainer(NamedTuple):
    """What differs between the learned codecs."""

    prepare: Callable[[Waveform], Floats | None]
    """Makes a training example of a clip, or gives None to leave it out."""
    sound_seconds: float
    fit: Callable[[Sequence[Floats]], Archive]


def fcm_trainer(training: Training, inner: Standard, backbone: str | None) -> CodecTrainer:
    from stapes.papers.feature_coding.codec_training.backbone import load_backbone
    from stapes.papers.feature_coding.codec_training.corpus import training_picture
    from stapes.papers.feature_coding.codec_training.fit import fit
    from stapes.papers.feature_coding.codec_training.presets import PRESETS

    preset = PRESETS[training.preset]
    return CodecTrainer(
        training_picture,
        preset.sound_seconds,
        lambda pictures: fit(pictures, load_backbone(backbone or preset.backbone), inner, preset, training),
    )


def twostage_trainer(training: Training) -> CodecTrainer:
    from stapes.papers.two_stage.codec_training.corpus import training_sound
    from stapes.papers.two_stage.codec_training.fit import fit
    from stapes.papers.two_stage.codec_training.presets import PRESETS

    preset = PRESETS[training.preset]
    return CodecTrainer(training_sound, preset.sound_seconds, lambda clips: fit(clips, preset, training))


def fit_codec(
    trainer: CodecTrainer,
    paths: Sequence[Path],
    seed: int,
    channel: int | None,
    on_error: Callable[[StapesError], None],
    on_start: Callable[[int], None],
) -> Archive | None:
    """Weights that name the files they learned from, or None if no file holds sound.

    `on_start` is given the number of clips, once they are read.
    """
    sources = Sources()
    clips = sample_clips(trainer.prepare, paths, trainer.sound_seconds, seed, on_error, sources.add, channel)
    if not clips:
        return None
    on_start(len(clips))
    return sources.recorded_in(trainer.fit(clips))
