import numpy as np
import pytest

from stapes.codecs.anchors.raw import RawCodec
from stapes.signal.rungs import Waveform


def test_every_16_bit_value_comes_back_exactly_as_plain_pcm_after_ten_bytes():
    pcm = np.arange(-32_768, 32_768).astype("<i2")
    sound = Waveform.from_samples(pcm, 16_000)
    packet = RawCodec().encode(sound)
    assert packet == bytes.fromhex("03 803e0000 00000100 00") + pcm.tobytes()
    np.testing.assert_array_equal(RawCodec().decode(packet).samples, sound.samples)


@pytest.mark.parametrize("peak", [1e-7, 0.3, 0.99999, 1.0, 8.0, 1_000.0])
def test_faint_and_loud_sound_keep_16_bits_below_their_peak(peak):
    samples = np.linspace(-peak, peak, 4_001, dtype=np.float32)
    decoded = RawCodec().decode(RawCodec().encode(Waveform(samples, 16_000)))
    assert np.abs(decoded.samples - samples).max() <= 1.001 * peak * 2**-15
