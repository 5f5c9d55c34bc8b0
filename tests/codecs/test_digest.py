import json
from pathlib import Path

import numpy as np
import pytest
import soxr
from conformance import reference_digest_decoder
from hypothesis import given
from hypothesis import strategies as st

import stapes
from stapes.codecs import _entropy
from stapes.codecs.digest import DigestCodec, read_fields
from stapes.signal.rungs import Waveform
from stapes.signal.simulate import RATE, Pump
from stapes.signal.statistics.digest import as_digest, usable_bands

SOUND = Pump(bearing_wear=1).record(4, np.random.default_rng(0))
VECTORS = json.loads(Path(__file__).with_name("digest_vectors.json").read_text())


def integers(packet):
    fields = read_fields(packet)

    def listed(lines, *more):
        columns = [lines[name][: lines["count"]] for name in ("position", "prominence", *more)]
        return {"bound": int(lines["rest"]), "lines": np.transpose(columns).tolist()}

    return {
        "head": [int(fields[name]) for name in ("level", "duration", "bandwidth")],
        "whole": bool(fields["whole"]),
        "steady": fields["steady"].tolist(),
        "transient": fields["transient"].tolist(),
        "tones": listed(fields["tones"]),
        "impacts": listed(fields["impacts"], *["harmonics"] * (packet[0] != 1)),
    }


def test_every_budget_is_kept_and_gives_a_prefix_of_the_largest_packet():
    largest = stapes.encode(SOUND, RATE, max_bytes=222)
    assert 115 < len(largest) <= 222
    for budget in range(11, 223):
        assert stapes.encode(SOUND, RATE, max_bytes=budget) == largest[:budget]


def test_more_bytes_come_closer_to_the_uncoded_digest():
    uncoded, packet = as_digest(Waveform(SOUND, RATE)), stapes.encode(SOUND, RATE, max_bytes=222)
    for size, most_db in ((11, 5), (24, 2.5), (51, 1.3), (115, 0.3), (222, 0.05)):
        digest = stapes.decode(packet[:size])
        error = np.sqrt(np.mean((digest.steady - uncoded.steady) ** 2))
        assert error < most_db
        assert error / 3 < digest.precision < 3 * error
    assert digest.transient == pytest.approx(uncoded.transient, abs=0.7)
    assert digest.tones.hertz == pytest.approx(uncoded.tones.hertz, rel=0.002, abs=1)
    assert digest.impacts.hertz == pytest.approx(uncoded.impacts.hertz, rel=0.003)
    assert digest.tones.prominence == pytest.approx(uncoded.tones.prominence, abs=0.5)


@given(
    seconds=st.floats(0.1, 3),
    rate=st.sampled_from([2_000, 8_000, 11_025, 16_000, 44_100]),
    level=st.floats(-110, 40),
)
def test_eleven_bytes_hold_the_level_duration_and_bandwidth(seconds, rate, level):
    sound = (
        np.sin(np.arange(int(seconds * rate) + 1) * 2 * np.pi * 300 / rate) * np.sqrt(2) * 10 ** (level / 20)
    )
    digest = stapes.decode(stapes.encode(sound, rate, max_bytes=11))
    assert digest.level == pytest.approx(level, abs=0.3)
    assert digest.seconds == pytest.approx(len(sound) / rate, rel=0.018)
    assert digest.bandwidth == min(8_000, rate // 200 * 100)


@pytest.mark.parametrize("rate", [22_050, 48_000, 250_000])
def test_the_sample_rate_does_not_change_a_digest(rate):
    direct, resampled = (
        stapes.decode(stapes.encode(sound, sound_rate, max_bytes=222))
        for sound, sound_rate in ((SOUND, RATE), (soxr.resample(SOUND, RATE, rate), rate))
    )
    assert resampled.level == direct.level
    assert resampled.steady[:-1] == pytest.approx(direct.steady[:-1], abs=0.3)


def test_silence_of_the_longest_length_has_a_packet():
    digest = stapes.decode(stapes.encode(np.zeros(600 * 2_000), 2_000))
    assert (digest.level, digest.seconds) == (-130, pytest.approx(600, rel=0.018))


def test_the_encoder_and_the_format_agree_on_the_bands_of_each_bandwidth():
    for bandwidth in range(10, 81):
        groups = 7 + sum(least <= bandwidth for least in reference_digest_decoder.GROUP_BANDWIDTHS)
        assert usable_bands(100 * bandwidth) == usable_bands(100 * bandwidth + 99) == 4 * groups


@pytest.mark.parametrize("vector", VECTORS, ids=[vector["name"] for vector in VECTORS])
def test_pinned_packets_decode_as_they_always_have(vector):
    packet = bytes.fromhex(vector["packet"])
    assert integers(packet) == reference_digest_decoder.decode(packet)[0] == vector["integers"]
    digest = stapes.decode(packet)
    assert digest.steady[::12] == pytest.approx(vector["every_twelfth_steady_db"], abs=0.001)
    assert digest.transient[::12] == pytest.approx(vector["every_twelfth_transient_db"], abs=0.001)
    if vector["integers"]["whole"] and packet[0] != 1:
        assert _entropy.encode_digest(read_fields(packet).tobytes(), 221) == packet[1:]


@given(st.sampled_from([b"\x01", b"\x0b"]), st.binary(min_size=10, max_size=221))
def test_any_bytes_are_refused_or_decode_as_the_specification_says(first, body):
    expected, meaning = reference_digest_decoder.decode(first + body)
    if not 10 <= expected["head"][2] <= 80:
        with pytest.raises(stapes.PacketError, match="damaged"):
            stapes.decode(first + body)
        return
    digest = stapes.decode(first + body)
    assert integers(first + body) == expected
    for name in ("level", "seconds", "steady", "transient"):
        assert getattr(digest, name) == pytest.approx(meaning[name])
    assert digest.tones.hertz == pytest.approx(meaning["tones"])
    assert digest.impacts.hertz == pytest.approx(meaning["impacts"])
    assert digest.impacts.reach.tolist() == meaning["reach"]


@pytest.mark.parametrize("size", [1, 10, 223])
def test_a_packet_of_another_size_is_refused(size):
    with pytest.raises(stapes.PacketError, match="11 to 222 bytes"):
        stapes.decode((stapes.encode(SOUND, RATE) + bytes(200))[:size])


@given(st.sampled_from([b"\x01", b"\x0b"]), st.binary(min_size=5, max_size=230))
def test_the_duration_that_is_told_without_decoding_is_the_decoded_one(first, stream):
    def outcome(read):
        try:
            return read(first + stream)
        except stapes.PacketError as error:
            return str(error)

    assert outcome(DigestCodec.seconds) == outcome(lambda packet: DigestCodec().decode(packet).seconds)
