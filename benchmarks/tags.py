"""What `tags` packets achieve on real recordings: the table of docs/results/tags.md.

STAPES_TAGGER=FOLDER python benchmarks/tags.py DATA [esc50] [streets] [levels] [speech] [speed]

DATA holds `esc50`, `streets` and `speech`. Every figure comes from packets that were written and read back.
"""

import csv
import sys
import time
from collections import Counter
from functools import cache
from pathlib import Path

import numpy as np

from stapes.codecs.registry import make_codec
from stapes.codecs.tags import TagsCodec
from stapes.codecs.tags.audioset import INDEX_OF_LABEL
from stapes.codecs.tags.speech import may_hold_speech
from stapes.codecs.tags.tagger import RATE, open_tagger
from stapes.signal.levels import estimate_laeq
from stapes.signal.reading import read_clips
from stapes.signal.rungs import Waveform
from stapes.tasks.classify.head.training import LabelledPacket, fit_head
from stapes.tasks.listen import report

# UrbanSound8K's classes by the names of AudioSet's. The mapping is model-labelled.
STREET_CLASSES = {
    "air_conditioner": ["Air conditioning", "Mechanical fan"],
    "car_horn": ["Vehicle horn, car horn, honking", "Toot", "Air horn, truck horn"],
    "children_playing": ["Children playing", "Child speech, kid speaking", "Children shouting"],
    "dog_bark": ["Dog", "Bark", "Bow-wow"],
    "drilling": ["Drill", "Power tool"],
    "engine_idling": ["Idling", "Engine"],
    "gun_shot": ["Gunshot, gunfire", "Machine gun", "Fusillade"],
    "jackhammer": ["Jackhammer"],
    "siren": ["Siren", "Emergency vehicle"],
    "street_music": ["Music"],
}
CODEC = TagsCodec(32)


def sound_of(path):
    return next(read_clips(path, 60)).sound


def rows_of(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


@cache
def street_clips(data):
    rows = rows_of(data / "streets" / "labels.csv")
    return [(sound_of(data / "streets" / row["file"]), row["label"]) for row in rows]


def esc50(data):
    rows = rows_of(data / "esc50" / "meta" / "esc50.csv")
    paths = [data / "esc50" / "audio" / row["filename"] for row in rows]
    clips = [
        (LabelledPacket(CODEC.encode(sound_of(path)), row["category"], row["src_file"]), row["fold"])
        for path, row in zip(paths, rows, strict=True)
        if path.exists()
    ]
    print(f"ESC-50: {len(clips)} packets of {np.mean([len(clip.packet) for clip, _ in clips]):.1f} bytes")
    for name, size, shots, draws in [("all", 32, None, 1), ("all", 11, None, 1), ("five", 32, 5, 5)]:
        right, unknown, spent = [], [], []
        for fold in sorted({fold for _, fold in clips}) * draws:
            training_set = [clip._replace(packet=clip.packet[:size]) for clip, its in clips if its != fold]
            if shots:
                np.random.default_rng(len(spent)).shuffle(order := np.arange(len(training_set)))
                seen = Counter()
                shuffled = (training_set[at] for at in order)
                training_set = [
                    each for each in shuffled if seen.update([each.label]) or seen[each.label] <= shots
                ]
            start = time.process_time()
            model = fit_head(training_set, size).model
            spent.append(time.process_time() - start)
            for clip in (clip for clip, its in clips if its == fold):
                naming = model.classify(clip.packet[:size])
                right.append(naming.label == clip.label)
                unknown.append(naming.unknown)
        print(
            f"  {size} bytes, {name} clips a class: {np.mean(right):.1%} right, "
            f"{np.mean(unknown):.1%} flagged unknown, fitted in {np.mean(spent):.1f} s"
        )


def streets(data):
    def is_right(probabilities, label):
        scores = {
            name: max(probabilities.get(INDEX_OF_LABEL[each], 0) for each in members)
            for name, members in STREET_CLASSES.items()
        }
        return scores[label] > 0 and max(scores, key=scores.get) == label

    right = {"the tagger's full output": [], "32 bytes": [], "11 bytes": []}
    for sound, label in street_clips(data):
        full = dict(enumerate(open_tagger().probabilities(sound)))
        right["the tagger's full output"].append(is_right(full, label))
        packet = CODEC.encode(sound)
        for size in (32, 11):
            classes = CODEC.decode(packet[:size]).classes  # Their order also tells equal scores apart.
            ranks = {index: len(classes) - rank for rank, index in enumerate(classes)}
            right[f"{size} bytes"].append(is_right(ranks, label))
    for name, hits in right.items():
        print(f"Streets with no training, {name}: {np.mean(hits):.1%} of {len(hits)}")


def levels(data):
    import pyfar

    errors = {"tags:11": [], "digest:51": [], "mel:400": []}
    for sound, _ in street_clips(data)[::3]:
        # A digital filter follows the standard only well below half its sample rate.
        signal = pyfar.Signal(sound.resampled(48_000).samples.astype(float), 48_000)
        reference = 10 * np.log10(np.mean(pyfar.dsp.filter.frequency_weighting_filter(signal, "A").time ** 2))
        for spec, found in errors.items():
            codec = make_codec(spec)
            heard = codec.decode(codec.encode(sound))
            found.append(abs((heard.laeq if codec.name == "tags" else estimate_laeq(heard)) - reference))
    for spec, found in errors.items():
        median, most, worst = np.percentile(found, [50, 95, 100])
        print(f"LAeq of {spec} against pyfar, {len(found)} clips: ", end="")
        print(f"median error {median:.2f} dB, 95% within {most:.2f}, worst {worst:.2f}")


def speech_mixtures(data, decibels, words_seconds=None):
    """Each sentence with three streets, repeated to its length; or its middle, somewhere in 10 s of them."""
    rng = np.random.default_rng(0)
    # Children and street music hold voices of their own, and a padded clip would leave the words in the open.
    backgrounds = [
        sound.resampled(RATE).samples
        for sound, label in street_clips(data)
        if label not in ("children_playing", "street_music")
        and sound.samples[-sound.rate // 4 :].std() > 0.1 * sound.samples.std()
    ]
    for path in sorted((data / "speech").glob("*.flac")) * 3:
        words = sound_of(path).resampled(RATE).samples
        street = np.resize(backgrounds[rng.integers(len(backgrounds))], len(words))
        start = 0
        if words_seconds:
            count = round(words_seconds * RATE)
            words = words[max(0, len(words) - count) // 2 :][:count]
            street, start = np.resize(street, 10 * RATE), rng.integers(10 * RATE - count)
        street[start : start + len(words)] += words * street.std() / words.std() * 10 ** (decibels / 20)
        yield path, Waveform(street, RATE)


def speech(data):
    def diverted(name, sounds):
        flags = [may_hold_speech(open_tagger(), sound) for sound in sounds]
        print(f"Sent as tags, {name}: {sum(flags)} of {len(flags)}")
        return flags

    diverted("sentences alone", map(sound_of, sorted((data / "speech").glob("*.flac"))))
    for name, decibels, seconds in [
        ("sentences as loud as a street", 0, None),
        ("sentences 10 dB under a street", -10, None),
        ("1.5 s of words as loud as 10 s of street", 0, 1.5),
    ]:
        diverted(name, (sound for _, sound in speech_mixtures(data, decibels, seconds)))
    flags = np.array(diverted("streets", (sound for sound, _ in street_clips(data))))
    labels = np.array([label for _, label in street_clips(data)])
    print("  " + ", ".join(f"{label} {flags[labels == label].mean():.0%}" for label in STREET_CLASSES))


def speed(data):
    def milliseconds(*works):
        """The works take turns, so that a busy moment slows all alike."""
        times = np.zeros((40, len(works)))
        for turn, at in np.ndindex(times.shape):
            start = time.process_time()
            works[at]()
            times[turn, at] = time.process_time() - start
        return 1000 * np.median(times, axis=0)

    tagger = open_tagger()
    street = next(sound for sound, label in street_clips(data) if label == "engine_idling")
    for rate in (16_000, 48_000):
        sound = Waveform(np.resize(street.resampled(rate).samples, 10 * rate), rate)
        heard = sound.resampled(RATE).samples
        network, tagging, whole, bands, guard = milliseconds(
            lambda heard=heard: tagger.run(heard),
            lambda sound=sound: tagger.probabilities(sound),
            lambda sound=sound: CODEC.encode(sound),
            lambda sound=sound: TagsCodec(51).encode(sound),
            lambda sound=sound: may_hold_speech(tagger, sound),
        )
        print(
            f"10 s at {rate} Hz: network {network:.1f} ms, with resampling {tagging:.1f}, "
            f"tags:32 {whole:.1f} ({whole / network:.2f} and {whole / tagging:.2f} times those), "
            f"tags:51 {bands:.1f}, speech guard {guard:.1f}"
        )
    packet = CODEC.encode(street)
    (reading,) = milliseconds(lambda: [report(CODEC.decode(packet)) for _ in range(100)])
    print(f"Reading a packet into labels, sources and levels: {100_000 / reading:,.0f} a second")


if __name__ == "__main__":
    for measure in (esc50, streets, levels, speech, speed):
        if measure.__name__ in sys.argv[2:] or len(sys.argv) == 2:
            measure(Path(sys.argv[1]))
