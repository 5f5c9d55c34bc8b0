"""Trains the codec on pictures and exports it."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from itertools import islice

import numpy as np
import torch
from torch import Tensor, nn

from stapes.archive import Archive
from stapes.codecs.fcm.geometry import LEVEL_QPS
from stapes.codecs.fcm.weights import KIND, VERSION
from stapes.codecs.video import Standard
from stapes.nn.export import export
from stapes.nn.loop import Batch, choose_device, train
from stapes.nn.training import OneCycle, Recipe, Training
from stapes.papers.feature_coding.codec_training.backbone import PartOne
from stapes.papers.feature_coding.codec_training.corpus import crops
from stapes.papers.feature_coding.codec_training.loss import FeatureAutoencoder
from stapes.papers.feature_coding.codec_training.networks import DrNet
from stapes.papers.feature_coding.codec_training.presets import FcmPreset
from stapes.util.arrays import Floats
from stapes.util.progress import track

_QP_MARGIN = 2.5  # Each quality level is trained this far to both sides of its QP.
_PROJECTION_BATCHES = 12


def fit(
    pictures: Sequence[Floats], backbone: nn.Module, inner: Standard, preset: FcmPreset, training: Training
) -> Archive:
    """Weights for `FcmCodec`, from what `corpus.training_picture` and `backbone.load_backbone` give."""
    device = choose_device(training.device)

    def drawn(rng: np.random.Generator) -> Tensor:
        return torch.from_numpy(crops(pictures, preset.batch_size, preset.crop_frames, rng))

    start_rng = np.random.default_rng(training.seed)
    start = [drawn(start_rng) for _ in range(preset.start_batches)]
    part_one = PartOne(backbone, preset.zoom, preset.widths.pyramid, islice(start, _PROJECTION_BATCHES)).to(
        device
    )

    def build() -> FeatureAutoencoder:
        pyramids = [
            [level.cpu() for level in part_one(batch.to(device))] for batch in track(start, "Preparing")
        ]
        return FeatureAutoencoder(preset.widths, preset.zoom, pyramids)

    def batches(rng: np.random.Generator) -> Iterator[Batch]:
        kept = []
        for step in range(preset.fresh_batches * preset.passes):
            if step < preset.fresh_batches:
                batch = drawn(rng).to(device)
                seen = batch, *part_one(batch)
                if preset.passes > 1:
                    kept.append(seen)
            else:
                seen = kept[step % preset.fresh_batches]
            levels = (np.arange(preset.batch_size) + rng.integers(len(LEVEL_QPS))) % len(LEVEL_QPS)
            qps = np.take(LEVEL_QPS, levels) + rng.uniform(-_QP_MARGIN, _QP_MARGIN, len(levels))
            yield qps.astype(np.float32), levels, *seen

    autoencoder = train(
        build,
        Recipe(preset.epochs, preset.learning_rate, schedule=OneCycle(rise=0.1), max_gradient_norm=1.0),
        training,
        batches=batches,
        steps=preset.fresh_batches * preset.passes,
        loss=FeatureAutoencoder.loss,
        depends_on=[preset, list(pictures), list(part_one.state_dict().values())],
    )
    facts = {
        "inner": inner,
        "zoom": list(preset.zoom),
        "widths": asdict(preset.widths),
        "preset": training.preset,
    }
    return Archive(KIND, VERSION, facts, _exported(part_one.cpu(), autoencoder, start[0][:1]))


class _Finest(nn.Module):
    def __init__(self, drnet: DrNet) -> None:
        super().__init__()
        self.drnet = drnet

    def forward(self, latent: Tensor) -> Tensor:
        finest: Tensor = self.drnet(latent)[0]
        return finest


@torch.no_grad()
def _exported(part_one: PartOne, autoencoder: FeatureAutoencoder, picture: Tensor) -> dict[str, np.ndarray]:
    encoder, decoder = nn.Sequential(part_one, autoencoder.fenet), _Finest(autoencoder.drnet)
    latent = encoder(picture)
    return {
        "encoder": export(encoder, picture, dynamic=[3]),
        "gain": autoencoder.gain.table.numpy(),
        "inverse_gain": autoencoder.inverse_gain.table.numpy(),
        "decoder": export(decoder, latent, dynamic=[3]),
        "head": export(autoencoder.head, decoder(latent), dynamic=[3]),
    }
