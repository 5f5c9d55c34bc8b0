"""Trains the autoencoder, sets its latent's scale, and exports it."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import torch

from stapes.archive import Archive
from stapes.codecs.twostage.geometry import OVERHANG, STRIDE
from stapes.codecs.twostage.transform import to_coefficients
from stapes.codecs.twostage.weights import FILTERS, KIND, VERSION, encoded
from stapes.nn.export import export
from stapes.nn.loop import Batch, batch_count, shuffled, train
from stapes.nn.runtime import Graph
from stapes.nn.training import Training
from stapes.papers.two_stage.codec_training.calibration import dictionary_of, latent_scale, some_of
from stapes.papers.two_stage.codec_training.corpus import Windows
from stapes.papers.two_stage.codec_training.loss import Objective
from stapes.papers.two_stage.codec_training.network import Autoencoder, Decoder, Encoder
from stapes.papers.two_stage.codec_training.presets import TwoStagePreset
from stapes.util.arrays import Floats
from stapes.util.progress import track


def fit(clips: Sequence[Floats], preset: TwoStagePreset, training: Training) -> Archive:
    """Weights for `TwoStageCodec`, from what `corpus.training_sound` gives."""
    windows = Windows.of(clips, preset.window)

    def batches(rng: np.random.Generator) -> Iterator[Batch]:
        if preset.steps is None:
            return ((windows[chosen],) for chosen in shuffled(len(windows), preset.batch_size, rng))
        return ((windows[rng.integers(len(windows), size=preset.batch_size)],) for _ in range(preset.steps))

    network = train(
        partial(Objective, preset),
        preset.recipe,
        training,
        batches=batches,
        steps=preset.steps or batch_count(len(windows), preset.batch_size),
        loss=Objective.forward,
        depends_on=[preset, windows.samples],
    ).autoencoder
    return Archive(KIND, VERSION, {"preset": training.preset}, _exported(network, some_of(clips)))


@torch.no_grad()
def _exported(network: Autoencoder, clips: Sequence[Floats]) -> dict[str, np.ndarray]:
    window = torch.zeros(1, 64 * STRIDE + OVERHANG)
    unscaled = Graph(export(Encoder(network, 1.0), window, dynamic=[1]))
    coefficients = [to_coefficients(encoded(unscaled, clip)) for clip in track(clips, "Calibrating")]
    scale = latent_scale(coefficients)
    dictionary = dictionary_of([scale * blocks for blocks in coefficients])
    return {
        "encoder": export(Encoder(network, scale), window, dynamic=[1]),
        "decoder": export(Decoder(network, scale), network.encode(window), dynamic=[1]),
        FILTERS: network.filters(),
        **{name: np.frombuffer(data, np.uint8) for name, data in dictionary._asdict().items()},
    }
