"""The conformance vectors: simulated sounds, the Python encoders' packets of them, and the tolerances.

    python tests/firmware/conformance.py FOLDER

writes the sounds as WAV files, for testing an encoder of your own, and makes the vectors anew beside them.
"""

import json
import sys
import wave
import zlib
from pathlib import Path

import numpy as np

import stapes
from stapes.codecs.mel import MelCodec, clamped
from stapes.codecs.mel.analysis import bands_below
from stapes.signal.rungs import Waveform

VECTORS = Path(__file__).with_name("vectors.json")
SPECS = ["digest:222", "mel:100", "mel:400", "mel:3000"]


def noise(count, seed):
    """Uniform from -1 to 1, by SplitMix64, which unlike NumPy's generators can never change."""
    state = np.uint64(seed) + np.arange(1, count + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in [(30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)]:
        state = (state ^ state >> np.uint64(shift)) * np.uint64(factor)
    return (state >> np.uint64(40)) / 2**23 - 1


def tone(time, hertz):
    return np.sin(2 * np.pi * hertz * time)


def rumble(time, seed):
    return np.convolve(noise(len(time), seed), 0.8 ** np.arange(40), "same") / 5


def pump(time):
    hum = sum(0.03 / harmonic * tone(time, 147 * harmonic) for harmonic in range(1, 7))
    since_knock = time % (1 / 87.5)
    return hum + 0.05 * rumble(time, 1) + 0.05 * np.exp(-800 * since_knock) * tone(since_knock, 3200)


def valve(time):
    since_click = (time + 0.4) % 0.73
    return 0.01 * rumble(time, 2) + 0.3 * np.exp(-300 * since_click) * noise(len(time), 3)


def calls(time):
    """Two sweeps with harmonics, and then digital silence."""
    swell = np.sin(np.pi * time / 0.8) ** 4 * (time < 1.6)
    voice = sum(tone(time + 0.2 * time**2, 400 * harmonic) / harmonic for harmonic in range(1, 9))
    return swell * (0.2 * voice + 0.05 * noise(len(time), 4))


SOUNDS = {
    "pump": pump,
    "valve": valve,
    "calls": calls,
    "offset": lambda time: 0.4 + pump(time) / 20,
    "clipped": lambda time: 30 * pump(time),
    "starting": lambda time: 0.002 * noise(len(time), 5) + pump(time) * (time > 1.5),
    "ultrasound": lambda time: pump(time) + 0.3 * tone(time, 15_000),
    "silence": np.zeros_like,
}
CASES = [
    *((name, 16_000, 4.0) for name in SOUNDS if name != "ultrasound"),
    ("pump", 16_000, 0.1),
    ("pump", 16_000, 0.75),
    ("pump", 16_000, 1.299),
    ("pump", 16_000, 1.7),
    ("pump", 48_000, 1.0),
    ("pump", 16_125, 3.0),
    ("valve", 22_050, 3.0),
    ("pump", 32_000, 3.0),
    ("offset", 44_100, 3.0),
    ("calls", 44_100, 3.0),
    ("valve", 48_000, 3.0),
    ("ultrasound", 48_000, 3.0),
    ("pump", 96_000, 2.5),
]


def pcm_of(name, rate, seconds):
    sound = SOUNDS[name](np.arange(round(seconds * rate)) / rate)
    return np.rint(sound * 32768).clip(-32768, 32767).astype("<i2")


def line_gap(first, second):
    """The most, in dB, by which a line of either list exceeds what the other allows at its place."""
    gaps = [0.0]
    for having, allowing in [(first, second), (second, first)]:
        reach = 1 if allowing.reach is None else allowing.reach
        for hertz, prominence in zip(having.hertz, having.prominence, strict=True):
            places = np.array([hertz] if allowing.reach is None else [hertz, 1000 - hertz])[:, None]
            harmonics = allowing.hertz * np.rint(places / allowing.hertz).clip(1, reach)
            near = (np.abs(harmonics - places) <= 0.01 * places + 2).any(axis=0)
            gaps.append(prominence - allowing.prominence[near].max(initial=allowing.rest_below))
    return max(gaps)


def digest_gaps(packet, wanted):
    ours, theirs = stapes.decode(packet), stapes.decode(wanted)
    assert (ours.seconds, ours.bandwidth) == (theirs.seconds, theirs.bandwidth)
    floor = theirs.level - 60
    return {
        "level": abs(ours.level - theirs.level),
        **{
            part: np.abs(getattr(ours, part).clip(floor) - getattr(theirs, part).clip(floor)).max()
            for part in ("steady", "transient")
        },
        **{part: line_gap(getattr(ours, part), getattr(theirs, part)) for part in ("tones", "impacts")},
    }


def mel_gaps(packet, wanted, samples, rate):
    """Packets may differ in every choice, so what counts is how much more this one errs."""
    ours, theirs = stapes.decode(packet), stapes.decode(wanted)
    assert (ours.seconds, ours.bandwidth) == (theirs.seconds, theirs.bandwidth)
    bitrate = MelCodec.value_of(wanted[1:])
    assert MelCodec.value_of(packet[1:]) == bitrate
    assert len(packet) <= max(10, bitrate * len(samples) / rate / 8)
    exact = clamped(Waveform.from_samples(samples, rate)).db
    # Python resamples a rate that is no multiple of 50, which dulls the top of its bandwidth.
    bands = bands_below(0.45 * rate if rate % 50 else theirs.bandwidth)
    errors = [(heard.db[:bands, : exact.shape[1]] - exact[:bands]).ravel() for heard in (ours, theirs)]
    errors = [np.sqrt(np.mean(error**2)) for error in errors]
    levels = [10 * np.log10(np.sum(10 ** (heard.db / 10))) for heard in (ours, theirs)]
    return {"level": abs(levels[0] - levels[1]), "error": errors[0] - errors[1]}


def assert_conforms(packet, wanted, samples, rate):
    """The tolerances, in dB, of docs/formats/digest.md and docs/formats/mel.md."""
    if wanted[0] == 0x0B:
        spectra = 0.1 if rate == 16_000 else 0.5
        gaps = digest_gaps(packet, wanted)
        limits = {"level": 0.5, "steady": spectra, "transient": spectra, "tones": 1, "impacts": 3}
    else:
        gaps, limits = mel_gaps(packet, wanted, samples, rate), {"level": 0.55, "error": 0.3}
    assert all(gaps[part] <= limit for part, limit in limits.items()), gaps


def main(folder):
    folder.mkdir(parents=True, exist_ok=True)
    vectors = []
    for name, rate, seconds in CASES:
        pcm = pcm_of(name, rate, seconds)
        with wave.open(str(folder / f"{name}-{rate}-{seconds}.wav"), "wb") as file:
            file.setparams((1, 2, rate, 0, "NONE", ""))
            file.writeframes(pcm.tobytes())
        packets = {spec: stapes.encode(pcm, rate, spec).hex() for spec in SPECS}
        vectors.append({"sound": name, "rate": rate, "seconds": seconds, "crc": zlib.crc32(pcm), **packets})
    (folder / VECTORS.name).write_text(json.dumps(vectors, indent=1) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
