"""Tags on the server, and the levels of other codecs."""

import csv
import io

import pytest
from support.classifiers import classifier_for, rain
from support.serving import RATE, Machine, healthy, rows, sounds, told
from support.streets import Street, tags
from support.taggers import tone
from support.viewing import NOON, client_of, watched, words

import stapes
from stapes.archive import Archive
from stapes.server.admin import actions
from stapes.server.db import schema
from stapes.server.fleet.export import csv_of
from stapes.tasks.classify.head.training import LabelledPacket, fit_head


def attach(database, classifier, sensor_id=None):
    classifier.save(database.folder / "site.model")
    actions.attach(database, Archive.load(database.folder / "site.model"), "site.model", sensor_id)


@pytest.mark.slow
def test_tags_are_named_and_measured_with_no_model_wherever_a_clip_shows(each_database):
    street = Street(each_database).hear([(NOON, 70, "Truck", 10, "Speech")])
    client = client_of(each_database, "read")
    clip = client.get("/api/v1/clips/1").json()
    assert [clip[name] for name in ("laeq", "lafmax", "la90", "level")] == [70, 75, 67, None]
    assert [clip[name] for name in ("verdict", "label", "source", "pollution", "estimate")] == [
        *("heard", "Truck", "road", "related", False)
    ]
    assert [tag["label"] for tag in clip["tags"]] == ["Truck", "Speech"]
    (hour,) = client.get(f"/api/v1/sensors/{street.id}/hours").json()
    assert (hour["laeq"], hour["lafmax"], hour["coverage"]) == pytest.approx((70, 75, 10 / 3_600))
    (row,) = csv.DictReader(io.StringIO(b"".join(csv_of(each_database)).decode()))
    assert [row[name] for name in ("laeq", "lafmax", "la90", "level_unit", "estimate", "source")] == [
        *("70.0", "75.0", "67.0", "dB SPL", "false", "road")
    ]
    page = words(client.get("/clips/1"))
    assert "Truck 88% Speech 50%" in page and "LAeq 70.0 dB(A) LAFmax 75.0 dB(A) LA90 67.0 dB(A)" in page
    assert "Listening street Latest sound: Truck 70 dB(A)" in words(client.get("/"))


def test_an_hour_has_the_telling_names_and_the_level_of_its_polluting_tags(database):
    clips = [(70, "Vehicle", 10, "Truck"), (50, "Animal", 10, "Dog"), (40, "Silence"), (60, "Bus")]
    street = Street(database).hear((NOON + 10 * turn, *clip) for turn, clip in enumerate(clips))
    for _ in range(2):
        (hour,) = client_of(database).get(f"/api/v1/sensors/{street.id}/hours").json()
        assert (hour["labels"], hour["unknown"]) == ({"Truck": 1, "Dog": 1, "Bus": 1}, 1)
        assert (hour["pollution_level"], hour["level"]) == (pytest.approx(67.4, abs=0.05), None)
        actions.score_again(database, street.id)
        street.scorer.drain()


@pytest.mark.parametrize("task", ["auto", "classify", "detect"])
def test_a_sensor_of_tags_is_never_healthy_and_learns_no_machine(database, task):
    street = Street(database, task=task, baseline_clips=20)
    street.hear((NOON + 60 * minute, 50 + 40 * (minute > 30)) for minute in range(50))
    assert (street.state, street.row.model_id, told(database)) == ("listening", None, [])
    assert "ealthy" not in words(client_of(database).get("/sensors/1"))


def test_a_machine_stays_healthy_through_the_odd_tags_clip_but_not_once_all_are(database):
    pump = watched(database)
    pump.send([tags(70, "Speech", 2), *healthy(22, 23), tags(70, "Speech", 2)])
    assert pump.state == "healthy"
    pump.send([tags(70, "Speech", 2)] * 2)
    actions.score_again(database, pump.id)
    pump.scorer.drain()
    assert (pump.state, told(database)) == ("listening", []) and "no fault can be found" in pump.row.detail
    assert {clip.verdict for clip in pump.clips if clip.codec == "tags"} == {"heard"}
    pump.send(healthy(23, 24))
    assert pump.state == "healthy"


def test_a_mel_stream_may_hold_tags(database):
    attach(database, classifier_for(("siren", "rain")))
    street = Machine(database, task="classify")
    street.send([*rain(1), *[tags(60, "Speech", 2)] * 3, *rain(1)], began=NOON)
    assert [(clip.verdict, clip.label) for clip in street.clips] == [
        ("heard", label) for label in ("rain", "Speech", "Speech", "Speech", "rain")
    ]
    assert [(row.seconds, row.estimated) for row in rows(database, schema.quarters)] == [(10, 2)]


def test_a_sites_head_renames_tags_and_leaves_what_it_cannot_take(database, tagger):
    def packet(label, seed, codec="tags"):
        return stapes.encode(tone(label, seed=seed), RATE, codec)

    own = {"Truck": "quarry", "Dog": "kennel"}
    examples = [LabelledPacket(packet(key, at), own[key], f"{key}{at}") for key in own for at in range(5)]
    attach(database, fit_head(examples).model)
    street = Machine(database, task="classify")
    street.send([packet("Truck", 9), tags(60, "Music", 2), packet("Dog", 9, "mel:400")], began=NOON)
    ours, foreign, mel = street.clips
    assert (ours.label, ours.source, ours.pollution, ours.level) == ("quarry", "road", "related", None)
    assert (foreign.verdict, foreign.label) == ("heard", "Music") and "head refuses" in foreign.reason
    assert (mel.verdict, mel.label) == ("waiting", None) and mel.laeq is not None


def test_a_place_that_sends_digests_shows_estimates_and_says_why_it_names_nothing(database):
    samples = tone("Speech")  # A-weighting leaves 1 kHz as it is: -23 dB.
    place, pump = Machine(database, "place", task="classify", calibration=100), Machine(database)
    for sensor in (place, pump):
        sensor.send([stapes.encode(samples, RATE)], began=NOON)
    client = client_of(database)
    clip = client.get("/api/v1/clips/1").json()
    assert (clip["laeq"], clip["estimate"], clip["lafmax"]) == (pytest.approx(77, abs=2), True, None)
    page = words(client.get("/sensors/1"))
    assert "LAeq, estimated" in page and "names nothing, since it sends digests" in page
    assert pump.clips[0].laeq is None and len(rows(database, schema.quarters)) == 1
    assert "dBFS(A), an estimate" in words(client.get("/clips/2"))


def test_a_dead_microphone_is_no_quiet_street(database):
    street = Street(database).hear([(NOON, 60), *((NOON + 10 * turn, -10, "Silence") for turn in (1, 2, 3))])
    assert street.state == "silent"
    assert [row.seconds for row in rows(database, schema.quarters)] == [10]


@pytest.mark.slow
@pytest.mark.parametrize("codec", ["mel:400", "opus:24000", "raw"])
def test_only_an_admin_gets_sound_or_anything_that_it_can_be_made_from(database, codec):
    Machine(database).send([*sounds(count=1, codec=codec), *healthy(0, 1), tags(60, seconds=2)])
    reader, admin = client_of(database, "read"), client_of(database)
    for path in ("/clips/1/sound.wav", "/api/v1/clips/1/packet"):
        assert (reader.get(path).status_code, admin.get(path).status_code) == (403, 200)
    page = reader.get("/clips/1")
    assert "Only an admin" in words(page) and "base64" not in page.text and "/packet" not in page.text
    assert [reader.get(f"/api/v1/clips/{clip}/packet").status_code for clip in (2, 3)] == [200, 200]
