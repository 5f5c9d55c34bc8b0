"""An option that changes the sound sets a model's packets apart. One that changes only the bytes does not."""

from dataclasses import replace
from pathlib import Path

import pytest
from support.twostage_weights import RATE, rumble

import stapes
from stapes.archive import Archive
from stapes.codecs.adapt import needs_recoding
from stapes.codecs.container import Record, to_bytes
from stapes.codecs.registry import make_codec
from stapes.tasks.classify.datasets.discovery import Entry
from stapes.tasks.classify.training_clips import gather

HERE = Path(__file__).parent
WEIGHTS = Archive.load(HERE.parent / "codecs/twostage/pinned.weights")
FLOOR = make_codec("twostage:4+zstd+floor", WEIGHTS)


def packet(options="", seed=0):
    return stapes.encode(rumble(0.5, seed=seed), RATE, f"twostage:4{options}", weights=WEIGHTS)


def test_a_detector_keeps_its_packets_options_and_refuses_another_rounding(tmp_path):
    healthy = [packet("+floor", seed) for seed in range(10)] + [packet("+zstd+floor", 10)]
    stapes.learn(healthy, weights=WEIGHTS).save(tmp_path / "model")
    model = stapes.load(tmp_path / "model")
    assert model.codec.spec == FLOOR.spec
    assert model.check(packet("+floor", 11)) == model.check(packet("+brotli+dictionary+floor", 11))
    with pytest.raises(stapes.PacketError, match=r"not from twostage:4\+zstd$"):
        model.check(packet("+zstd"))
    with pytest.raises(stapes.ModelError, match=r"several: twostage:4, twostage:4\+floor"):
        stapes.learn([packet(), *healthy], weights=WEIGHTS)


def test_a_named_codec_learns_from_stored_packets_of_its_own_rounding_only():
    assert not needs_recoding(packet("+floor"), FLOOR)
    with pytest.raises(stapes.PacketError, match="it holds twostage:4 packets"):
        needs_recoding(packet(), FLOOR)


@pytest.fixture(scope="module")
def classifier():
    pinned = stapes.load(HERE / "pinned/classifier-1.model")
    return replace(pinned, codec=FLOOR, calibrations=[replace(pinned.calibrations[0], setting=4)])


def test_a_classifier_refuses_another_rounding(classifier):
    assert classifier.classify(packet("+floor")) == classifier.classify(packet("+zstd+floor"))
    with pytest.raises(stapes.PacketError, match=r"not from twostage:4$"):
        classifier.classify(packet())


def test_a_classifier_learns_from_no_packet_of_another_rounding(classifier, tmp_path):
    entries, problems = [], []
    for options in ("+floor", "+nearest"):
        path = tmp_path / f"{options}.stapes"
        path.write_bytes(to_bytes([Record(packet(options), 1, 0, None, 0, 0.5)]))
        entries.append(Entry(path, "engine", options))
    clips = gather(entries, [FLOOR], classifier.network, problems.append).clips
    assert [clip.recording for clip in clips] == ["+floor"]
    assert ["it is coded as twostage:4, and" in problem for problem in problems] == [True]
