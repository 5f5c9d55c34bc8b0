import numpy as np
import pytest
import soundfile
from support.taggers import RATE, tone

import stapes
from stapes.codecs.container import Record
from stapes.codecs.header import split
from stapes.codecs.registry import make_codec
from stapes.edge.encoder import ClipEncoder, ReplayBuffer
from stapes.protocol import Wanted
from stapes.signal.rungs import Waveform


@pytest.fixture
def street(folder):
    soundfile.write(folder / "street.wav", np.append(tone("Truck", 3), tone("Speech", 3)), RATE)


def codecs_of(server):
    return [split(record.packet).name for record in server.records]


def test_a_sensor_sends_tags(sensor, server, street, tagger):
    assert sensor.once(codec=make_codec("tags"), clip=3)
    assert [stapes.listen(record.packet).source for record in server.records] == ["road", "voices"]


def test_a_mel_clip_with_speech_goes_as_tags(sensor, server, street, tagger, caplog):
    assert sensor.once(codec=make_codec("mel"), clip=3)
    assert codecs_of(server) == ["mel", "tags"]
    assert "48%" not in caplog.text


def test_without_a_tagger_the_leak_is_stated(sensor, server, street, caplog):
    assert sensor.once(codec=make_codec("mel"), clip=3)
    assert codecs_of(server) == ["mel", "mel"]
    assert "48% of the words" in caplog.text


@pytest.mark.parametrize(("codec", "sent"), [("mel", "tags"), ("tags", "tags"), ("digest", "digest")])
def test_no_richer_copy_of_speech_is_kept(tagger, codec, sent):
    replay_buffer = ReplayBuffer(["mel", "opus"], 60)
    encoder = ClipEncoder(make_codec(codec), replay_buffer)
    encoder.encode(Waveform(tone("Truck"), RATE), Record(b"", 1, 0, None, 0, 2))
    words = encoder.encode(Waveform(tone("Speech"), RATE), Record(b"", 1, 1, None, 2, 2))
    assert split(words.packet).name == sent
    assert (
        len(replay_buffer) == 2
        and replay_buffer.find(Wanted(1, 0, "mel"))
        and replay_buffer.find(Wanted(1, 0, "opus"))
    )
