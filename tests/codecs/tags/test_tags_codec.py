import numpy as np
import pytest
from support.taggers import tagger_graph, tone, write_tagger

import stapes
from stapes.codecs.tags.audioset import CLASSES, INDEX_OF_LABEL
from stapes.codecs.tags.speech import may_hold_speech
from stapes.codecs.tags.tagger import open_tagger
from stapes.signal.reading import read_clips
from stapes.signal.rungs import FLOOR_DB, Tags, Waveform
from stapes.tasks.listen import SOURCES, report

pytestmark = pytest.mark.usefixtures("tagger")


def best(samples, rate=16_000, codec="tags"):
    return stapes.listen(stapes.encode(samples, rate, codec)).tags[0].label


def test_a_packet_names_the_sound_and_its_levels_with_no_tagger_at_hand(monkeypatch):
    packet = stapes.encode(tone("Truck", 10), 16_000, "tags:11")
    monkeypatch.setenv("STAPES_TAGGER", "nowhere")
    heard = stapes.listen(packet, calibration=120)
    assert (len(packet), heard.seconds) == (11, 10)
    assert (heard.tags[0].label, heard.tags[0].mid, heard.source) == ("Truck", "/m/07r04", "road")
    assert [heard.laeq, heard.lafmax, heard.la90] == pytest.approx([120 - 23 + 1.2] * 3, abs=0.3)


def test_a_smaller_budget_gives_a_prefix():
    whole = stapes.encode(tone("Dog"), 16_000, "tags:222")
    for size in (11, 12, 20, 32, 51):
        assert stapes.encode(tone("Dog"), 16_000, f"tags:{size}") == whole[:size]
    assert np.nanargmax(stapes.decode(whole).third_octaves) == 12  # 500 Hz


@pytest.mark.parametrize(("seconds", "rate"), [(0.4, 8_000), (1, 11_025), (10.01, 48_000), (0.5, 384_000)])
def test_any_sample_rate_gives_the_same_name(seconds, rate):
    assert best(tone("Truck", seconds, rate), rate) == "Truck"


def test_the_shortest_and_the_longest_clip_are_named():
    assert best(tone("Dog", 0.1, 2_000), 2_000) == "Dog"
    quiet = np.random.default_rng(0).normal(0, 1e-3, 590 * 2_000)
    heard = stapes.listen(stapes.encode(np.append(quiet, tone("Dog", 10, 2_000)), 2_000, "tags"))
    assert (heard.source, heard.seconds) == ("animals", 600)


def test_the_microphones_gain_does_not_change_the_tags():
    loud, faint = (stapes.encode(tone("Train", amplitude=a), 16_000, "tags") for a in (0.5, 0.0005))
    assert stapes.listen(loud).tags == stapes.listen(faint).tags


@pytest.mark.parametrize("offset", [0.0, 0.01])
def test_digital_silence_is_silence(offset):
    heard = stapes.listen(stapes.encode(np.full(32_000, offset), 16_000, "tags"))
    assert [tag.label for tag in heard.tags] == ["Silence"]
    assert (heard.source, heard.pollution, heard.laeq, heard.lafmax) == (None, None, FLOOR_DB, FLOOR_DB)


def tags_of(**probabilities):
    classes = [INDEX_OF_LABEL[label] for label in probabilities]
    return Tags(np.array(classes), np.array([*probabilities.values()]), -30, -20, -40, np.zeros(0), 10, None)


def test_a_vehicle_counts_for_its_likeliest_kind_and_a_faint_class_for_nothing():
    heard = report(tags_of(Noise=0.95, Vehicle=0.9, Speech=0.6, Train=0.5, Car=0.3, Bird=0.05))
    assert heard.sources == {"rail": 0.9, "voices": 0.6, "road": 0.3}
    assert (heard.source, heard.pollution) == ("rail", True)
    assert report(tags_of(Engine=0.5)).source == "road"
    assert report(tags_of(Vehicle=0.9, Ship=0.8, Car=0.1)).source == "other"
    assert report(tags_of(Alarm=0.6, Siren=0.5)).pollution is True
    assert report(tags_of(Bird=0.6, Car=0.3)).pollution is False


@pytest.mark.parametrize(
    ("classes", "label"),
    [
        ({"Animal": 0.99, "Domestic animals, pets": 0.98, "Dog": 0.9, "Bark": 0.8}, "Dog"),
        ({"Animal": 0.9, "Speech": 0.8, "Dog": 0.2}, "Animal"),
        ({"Vehicle": 0.9, "Rail transport": 0.7, "Train": 0.7}, "Train"),
        ({"Silence": 0.9, "Inside, small room": 0.5, "Knock": 0.3}, "Knock"),
        ({"Silence": 0.9, "White noise": 0.5}, "White noise"),
    ],
)
def test_a_clip_is_called_by_the_most_telling_class_of_its_main_source(classes, label):
    heard = report(tags_of(**classes))
    assert heard.main.label == label and "Silence" not in [tag.label for tag in heard.tags]


def test_the_table_has_every_class_once_and_uses_every_source():
    assert len({each.mid for each in CLASSES}) == len(INDEX_OF_LABEL) == 527
    assert {each.source for each in CLASSES} == {*SOURCES, "vehicle", ""}


@pytest.mark.parametrize(
    "text",
    [
        '\ufeff"index";"mid"\r\n"1";"/m/0bt9lr"\r\n"0";"/m/07jdr"\r\n\r\n',
        "0\t/m/07jdr\tZug\n1\t/m/0bt9lr\tHund, 2 Jahre",
        "index,mid\n0, /m/07jdr\n1, /x/of_another_set\n",
    ],
)
def test_the_labels_file_maps_outputs_to_audioset_however_it_was_saved(tmp_path, text):
    write_tagger(tmp_path, [500, 2000]).joinpath("labels.csv").write_text(text, encoding="utf-8")
    packet = stapes.encode(tone("Dog"), 16_000, "tags", tagger=tmp_path)
    assert stapes.listen(packet).tags[0].label == "Train"


def test_a_tagger_with_no_labels_file_has_audiosets_own_order(tmp_path):
    write_tagger(tmp_path, [7000] * 526 + [500]).joinpath("labels.csv").unlink()
    assert stapes.decode(stapes.encode(tone("Dog"), 16_000, "tags", tagger=tmp_path)).classes[0] == 526


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("model.onnx", None, "cannot read the tagger's"),
        ("model.onnx", b"version https://git-lfs", "damaged"),
        ("model.onnx", tagger_graph(last="Identity"), "must end in a sigmoid"),
        ("labels.csv", None, "527 probabilities are expected"),
        ("labels.csv", b"Dog\nSpeech\n", "each output's index"),
        ("labels.csv", b"0,/m/0bt9lr\n2,/m/07jdr\n", "each output's index"),
    ],
    ids=range(6),
)
def test_a_faulty_tagger_is_refused_with_the_cause(tmp_path, file, content, message):
    path = write_tagger(tmp_path) / file
    path.unlink() if content is None else path.write_bytes(content)
    with pytest.raises(stapes.ModelError, match=message):
        open_tagger(tmp_path)


def test_a_few_words_anywhere_in_a_long_clip_count_as_speech():
    street = tone("Truck", 9.5)
    assert not may_hold_speech(open_tagger(), Waveform(street, 16_000))
    for start in (0, 55_000, len(street) - 16_000):
        mixed = street.copy()
        mixed[start : start + 16_000] += tone("Speech", 1, amplitude=0.3)
        assert may_hold_speech(open_tagger(), Waveform(mixed, 16_000))
        assert open_tagger().probabilities(Waveform(mixed, 16_000))[0] < 0.01  # The whole clip hides them.


def test_faint_words_under_a_steady_noise_count_as_speech():
    mixed = tone("Truck", 2)
    mixed[8_000:20_000] += tone("Speech", 0.75, amplitude=0.06)
    assert open_tagger().run(mixed)[0] < 0.003
    assert may_hold_speech(open_tagger(), Waveform(mixed, 16_000))
    assert not may_hold_speech(open_tagger(), Waveform(0 * mixed, 16_000))


def test_a_real_tagger_hears_every_voice_and_a_dog(recordings):
    real = open_tagger(recordings / "tagger")
    for path in recordings.glob("speech/*.flac"):
        assert may_hold_speech(real, next(read_clips(path)).sound)
    dog = next(read_clips(recordings / "streets" / "audio" / "7383-3-0-0.ogg")).sound
    packet = stapes.encode(dog.samples / 100, dog.rate, "tags:11", tagger=recordings / "tagger")
    assert stapes.listen(packet).source == "animals"
