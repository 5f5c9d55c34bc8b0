"""A pretrained image network on the log-mel picture. This half runs without PyTorch."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from stapes.codecs.base import Codec, Decoder
from stapes.codecs.mel import MelCodec
from stapes.errors import SettingError
from stapes.nn.training import Training
from stapes.signal.rungs import Digest, Tags
from stapes.tasks.classify.backbone.inputs import loudest_part, picture_of
from stapes.tasks.classify.backbone.scenes import Scenes
from stapes.tasks.classify.base import Fitted, Network, NetworkInput
from stapes.util.arrays import Bools, Floats, Ints

_HELD_SCENES = 200


class Backbone(Network):
    family = "backbone"

    def prepare(self, codec: Codec) -> None:
        from stapes.tasks.classify.backbone.training import PooledBackbone

        if codec.rung is Tags:
            raise SettingError(f"{codec.spec} holds no spectrogram: its network is --network head")
        if codec.rung is Digest:
            raise SettingError(f"{codec.spec} holds no spectrogram to name a sound by: use --bitrate 400")
        PooledBackbone(self.name, 2)

    def hear(self, codec: Decoder, packet: bytes) -> NetworkInput:
        return NetworkInput(*picture_of(codec.decode(packet)))

    def batch(self, heard: NetworkInput) -> Floats:
        return loudest_part(heard.values)[None]

    def fit(
        self, clips: Sequence[Sequence[NetworkInput]], labels: Ints, classes: int, training: Training
    ) -> NDArray[np.uint8]:
        from stapes.tasks.classify.backbone.training import fine_tune

        pictures = [[heard.values for heard in codings] for codings in clips]
        return fine_tune(self.name, pictures, labels, classes, training)

    def fit_for_use(
        self,
        clips: Sequence[Sequence[NetworkInput]],
        labels: Ints,
        held: Bools,
        codecs: Sequence[Codec],
        training: Training,
    ) -> Fitted:
        from stapes.tasks.classify.backbone.training import fine_tune_on_scenes

        mel_codecs = [codec for codec in codecs if isinstance(codec, MelCodec)]
        if not mel_codecs:  # No other codec takes a picture, so scenes could not go through it.
            return super().fit_for_use(clips, labels, held, codecs, training)
        pictures = [[heard.values for heard in codings] for codings in clips]
        tested, final = fine_tune_on_scenes(self.name, pictures, labels, held, mel_codecs, training)
        scenes, rng = Scenes(pictures, labels, mel_codecs), np.random.default_rng(training.seed)
        chosen = rng.choice(np.flatnonzero(held), _HELD_SCENES)
        held_scenes = [(scenes.labelled(at, rng), int(labels[at])) for at in chosen]
        return Fitted(tested, final, outlier_class=True, held_scenes=held_scenes)
