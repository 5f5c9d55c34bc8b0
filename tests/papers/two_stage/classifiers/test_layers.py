from functools import partial

import pytest
import timm
import torch

from stapes.errors import SettingError
from stapes.papers.two_stage.classifiers import three_mel_layers
from stapes.papers.two_stage.classifiers.waveform_training import LAYERS


def weights_in(network):
    return sum(weights.numel() for weights in network.parameters())


def test_the_networks_have_their_published_sizes():
    assert weights_in(LAYERS["acdnet"](50)) == 4_735_378
    assert weights_in(LAYERS["cnn-waveform"](2)) == pytest.approx(100_000, rel=0.04)
    assert weights_in(LAYERS["cnn-compressed"](2)) == pytest.approx(80_000, rel=0.04)


@pytest.fixture
def untrained(monkeypatch):
    """Makes timm build networks of a given shape, and fetch nothing."""
    create = timm.create_model

    def build(shape, name, pretrained, **options):
        return create(name, **options, **shape)

    return lambda **shape: monkeypatch.setattr(timm, "create_model", partial(build, shape))


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("test_resnet", {}),
        ("test_convnext", {}),
        ("test_efficientnet", {}),
        ("densenet121", {"growth_rate": 4, "block_config": (2, 2, 3, 2)}),
    ],
)
def test_each_kind_of_image_network_is_cut_in_two_without_a_change_to_its_features(
    untrained, monkeypatch, name, shape
):
    untrained(**shape)
    monkeypatch.setattr(three_mel_layers, "_TUNED_WEIGHTS", 1)
    monkeypatch.setattr(three_mel_layers, "_ENOUGH_CHANNELS", 1)
    pictures = torch.randn(2, *three_mel_layers.SHAPE, generator=torch.Generator().manual_seed(0))
    torch.manual_seed(0)
    whole = three_mel_layers.pretrained_stages(name, "network", 3).eval()
    torch.manual_seed(0)
    early, last = three_mel_layers.split(name)
    assert weights_in(early) > weights_in(last) > 0
    with torch.no_grad():
        wanted = whole(pictures)[whole.feature_info.reduction().index(16)]
        torch.testing.assert_close(last(early(pictures)), wanted, rtol=1e-3, atol=1e-5)


def test_a_network_that_cannot_be_cut_is_refused(untrained):
    untrained()
    with pytest.raises(SettingError, match="cannot be cut"):
        three_mel_layers.split("test_vit")
