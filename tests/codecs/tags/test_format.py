"""The packet against docs/formats/tags.md."""

import json
import math
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest
from conformance.reference_tags_decoder import decode as reference_decode
from hypothesis import given, settings
from hypothesis import strategies as st

from stapes.codecs.tags import TagsCodec
from stapes.codecs.tags.audioset import CLASSES
from stapes.codecs.tags.codec import quantised, quantised_bands
from stapes.codecs.tags.packet import read_body, write_body
from stapes.errors import PacketError
from stapes.signal.levels import Levels, measure_levels, third_octave_levels
from stapes.signal.rungs import Waveform

VECTORS = json.loads(Path(__file__).with_name("vectors.json").read_text())
NAMED = 1 / (1 + math.exp(2.25))  # Where a score of -4 begins.


def encoded(given, size=222):
    probabilities = np.zeros(527)
    for index, probability in given["probabilities"]:
        probabilities[index] = probability
    levels = Levels(given["laeq"], given["lafmax"], given["la90"])
    fields = quantised(given["seconds"], levels, probabilities, given["tagger"])
    bands = quantised_bands(np.array(given["third_octaves"], float), fields.laeq)
    return b"\x0a" + write_body(fields, size - 1, lambda: bands)


def sines(vector):
    time = np.arange(round(vector["seconds"] * vector["rate"])) / vector["rate"]
    samples = sum(
        amplitude * np.sin(2 * np.pi * hertz * time) * ((start <= time) & (time < end))
        for hertz, amplitude, start, end in vector["sines"]
    )
    return Waveform.from_samples(samples, vector["rate"])


@pytest.mark.parametrize("vector", VECTORS["packets"], ids=lambda vector: vector["name"])
def test_the_pinned_packets_are_written_and_read_at_every_budget(vector):
    whole = bytes.fromhex(vector["packet"])
    assert asdict(read_body(whole[1:])) == vector["fields"]
    for size in range(11, 223):
        assert encoded(vector["given"], size) == whole[:size]
        assert_agrees_with_reference(whole[:size])


@pytest.mark.parametrize("vector", VECTORS["levels"], ids=lambda vector: vector["name"])
def test_the_pinned_levels(vector):
    assert measure_levels(sines(vector)) == pytest.approx(vector["laeq_lafmax_la90"], abs=0.02)
    for band, level in vector["third_octaves"]:
        assert third_octave_levels(sines(vector))[band] == pytest.approx(level, abs=0.02)


def test_the_example_in_the_docs_is_a_pinned_packet():
    page = (Path(__file__).parents[3] / "docs" / "formats" / "tags.md").read_text()
    assert bytes.fromhex(VECTORS["packets"][0]["packet"])[:11].hex(" ") in page


def assert_agrees_with_reference(packet):
    tags, expected = TagsCodec().decode(packet), reference_decode(packet)
    for name, value in expected.items():
        np.testing.assert_allclose(np.array(getattr(tags, name), float), np.array(value, float), atol=0.01)


def test_every_class_can_be_coded():
    for index in range(527):
        given = VECTORS["packets"][0]["given"] | {"probabilities": [[index, 0.9]]}
        assert TagsCodec().decode(encoded(given, 11)).classes.tolist() == [index]


def test_neighbours_of_equal_score_take_three_bits_each():
    given = VECTORS["packets"][0]["given"] | {"probabilities": [[index, 0.9] for index in range(300, 400)]}
    assert TagsCodec().decode(encoded(given, 32)).classes.tolist() == list(range(300, 358))


@given(
    st.floats(0.1, 600),
    st.floats(-120, 60),
    st.floats(0, 23),
    st.floats(-0.4, 39),
    st.dictionaries(st.integers(0, 526), st.floats(0.001, 0.999), max_size=30),
)
def test_what_is_measured_comes_back_within_half_a_step(seconds, laeq, rise, drop, probabilities):
    given = {"seconds": seconds, "laeq": laeq, "lafmax": laeq + rise, "la90": max(-130, laeq - drop)}
    rest = {"probabilities": probabilities.items(), "tagger": 7, "third_octaves": [laeq - 5] * 28}
    tags = TagsCodec().decode(encoded(given | rest))
    for name, step in {"seconds": 0.01, "laeq": 0.2, "lafmax": 0.5, "la90": 0.5}.items():
        assert getattr(tags, name) == pytest.approx(given[name], abs=step / 2 + 1e-6)
    kept = [index for index, value in probabilities.items() if CLASSES[index].source or value > NAMED]
    ranked = sorted(kept, key=lambda index: (-probabilities[index], index))
    assert tags.classes.tolist()[:4] == ranked[:4] and sorted(tags.classes) == sorted(ranked)
    assert (np.diff(tags.probabilities) <= 0).all()
    for index, coded in zip(tags.classes, tags.probabilities, strict=True):
        exact = probabilities[index]
        assert abs(math.log(coded / (1 - coded) / exact * (1 - exact))) < (
            0.2501 if exact > 0.076 else 0.5001
        )
    expected = np.full(28, laeq - 5 if round(seconds, 2) >= 1 else np.nan)
    np.testing.assert_allclose(tags.third_octaves, expected, atol=0.251)


@st.composite
def damaged_packets(draw):
    packet = bytearray.fromhex(draw(st.sampled_from(VECTORS["packets"]))["packet"])
    for place, byte in draw(st.lists(st.tuples(st.integers(1, 221), st.integers(0, 255)), max_size=3)):
        packet[place : place + 1] = [byte]
    return bytes(packet[: draw(st.integers(1, 222))])


@pytest.mark.slow
@settings(max_examples=600)
@given(damaged_packets() | st.binary(max_size=230).map(lambda body: b"\x0a" + body))
def test_any_bytes_are_read_as_the_reference_reads_them_or_refused_by_both(packet):
    try:
        tags = TagsCodec().decode(packet)
    except PacketError:
        assert reference_decode(packet) is None
        return
    assert_agrees_with_reference(packet)
    assert np.isfinite([tags.laeq, tags.lafmax, tags.la90, *tags.probabilities]).all()
    assert TagsCodec.seconds(packet[1:]) == tags.seconds
