"""The server's limits hold for every codec, since it asks the codec what a packet costs."""

import pytest

from stapes.codecs import registry
from stapes.codecs.base import Codec
from stapes.codecs.clip_header import Extent
from stapes.codecs.header import header
from stapes.errors import PacketError
from stapes.server.ingest.validation import MOST_SAMPLES, described
from stapes.signal.rungs import Waveform


class Silent(Codec):
    """A plug-in whose one byte is the clip's seconds. It does not tell its sample rate."""

    name = "silent"
    rung = Waveform
    encode_body = decode_body = None

    @classmethod
    def seconds(cls, body):
        return body[0]


class Telling(Silent):
    name = "telling"

    @classmethod
    def samples(cls, body):
        return body[0] * 192_000


@pytest.fixture
def plugins(monkeypatch):
    installed = {"silent": f"{__name__}:Silent", "telling": f"{__name__}:Telling"}
    monkeypatch.setattr(registry, "_plugins", lambda: installed)
    yield
    registry.codec_class.cache_clear()


@pytest.mark.parametrize(("name", "longest"), [("silent", 23), ("telling", 93)])
def test_a_plugin_codec_is_held_to_the_limit_on_samples(plugins, name, longest):
    assert described(header(name, 1) + bytes([longest])) == (name, longest)
    with pytest.raises(PacketError, match="18,000,000 samples"):
        described(header(name, 1) + bytes([longest + 1]))


@pytest.mark.parametrize("name", ["raw", "opus", "aac", "vvc", "hevc"])
def test_a_built_in_codec_is_held_to_the_samples_that_its_packet_claims(name):
    def packet(samples):
        return header(name, 1) + Extent(192_000, samples).to_bytes() + bytes(8)

    assert described(packet(MOST_SAMPLES))[0] == name
    with pytest.raises(PacketError, match="18,000,000 samples"):
        described(packet(MOST_SAMPLES + 1))
