"""ACDNet and the two 1-D CNNs, which learn from samples. This half runs without PyTorch."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from stapes.codecs.base import Codec, Decoder
from stapes.errors import SettingError
from stapes.nn.training import Training
from stapes.papers.two_stage.classifiers.trimming import decoded, require_sound, sounding_part
from stapes.papers.two_stage.classifiers.waveform_crops import even_crops, samples_of
from stapes.signal.rungs import Waveform
from stapes.tasks.classify.base import Network, NetworkInput, Runner, mean_opinion
from stapes.util.arrays import Floats, Ints


class _OnSamples(Network):
    rate: ClassVar[int]
    crop: ClassVar[int]
    """Samples in one input."""

    def prepare(self, codec: Codec) -> None:
        if self.name != self.family:
            raise SettingError(f"the network {self.family} takes nothing after its name")
        require_sound(self.name, codec)

    def hear(self, codec: Decoder, packet: bytes) -> NetworkInput:
        sound, level = decoded(codec, packet)
        return NetworkInput(samples_of(sounding_part(sound.resampled(self.rate).samples, self.rate)), level)

    def batch(self, heard: NetworkInput) -> Floats:
        return even_crops(heard.values, self.crop)

    def outputs(self, graph: Runner, heard: NetworkInput) -> tuple[Floats, Floats]:
        logits, embeddings = graph(self.batch(heard))
        return mean_opinion(logits), embeddings.mean(axis=0)

    def fit(
        self, clips: Sequence[Sequence[NetworkInput]], labels: Ints, classes: int, training: Training
    ) -> NDArray[np.uint8]:
        from stapes.papers.two_stage.classifiers.waveform_training import fit_on_crops

        samples = [[heard.values for heard in codings] for codings in clips]
        return fit_on_crops(self.family, self.rate, self.crop, samples, labels, classes, training)


class Acdnet(_OnSamples):
    family = "acdnet"
    rate, crop = 20_000, 30_225


class WaveformCnn(_OnSamples):
    family = "cnn-waveform"
    rate = crop = 22_050


class CompressedCnn(_OnSamples):
    """It hears the autoencoder's bottleneck, as the packet delivers it."""

    family = "cnn-compressed"
    rate = crop = 2_751

    def prepare(self, codec: Codec) -> None:
        if not (codec.learned and codec.rung is Waveform):
            raise SettingError(
                f"the network {self.name} hears an autoencoder's samples, and {codec.spec} holds none: "
                "use --codec twostage"
            )
        super().prepare(codec)

    def hear(self, codec: Decoder, packet: bytes) -> NetworkInput:
        """The bottleneck has a scale of its own, so the level is the decoded sound's."""
        part = sounding_part(codec.features(packet).values.ravel(), self.rate)
        return NetworkInput(samples_of(part), decoded(codec, packet)[1])
