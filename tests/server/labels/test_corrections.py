import pytest
from support.serving import rows
from support.streets import Street, at
from support.viewing import HOSTILE, client_of, form_of, logged_in, problem, submit, words
from support.viewing import street as mel_street

from stapes.server.admin import actions
from stapes.server.db import schema
from stapes.server.errors import ConflictError
from stapes.server.labels.corrections import correct
from stapes.server.labels.site_head import try_head, use_head

NOON = at("2024-07-01 12:00")


def summed(database):
    sounds = {(row.source, row.label): row.seconds for row in rows(database, schema.quarter_sounds)}
    related = [
        sum(row.related_seconds for row in rows(database, each)) for each in (schema.quarters, schema.hours)
    ]
    return sounds, related


def labels(database):
    return [row.label for row in sorted(rows(database, schema.clips), key=lambda row: row.id)]


def test_a_correction_counts_in_the_sums_survives_rescoring_and_can_be_taken_back(each_database):
    database, client = each_database, client_of(each_database)
    street = Street(database).hear([(NOON, 60), (NOON + 10, 60)])
    before = summed(database)
    assert client_of(database, "read").put("/api/v1/clips/2/label", json={"label": "Bird"}).status_code == 403
    assert client.put("/api/v1/clips/2/label", json={"label": " bird"}).status_code == 204
    corrected = {("road", "Car"): 10, ("animals", "Bird"): 10}, [10, 10]
    assert summed(database) == corrected
    actions.score_again(database, street.id)
    street.scorer.drain()
    assert summed(database) == corrected and labels(database)[:2] == ["Car", "Bird"]
    assert client.delete("/api/v1/clips/2/label").status_code == 204
    assert summed(database) == before and client.delete("/api/v1/clips/2/label").status_code == 404


def test_a_classifiers_label_is_corrected_to_another_of_its_own(database):
    mel_street(database)
    correct(database, 1, "ada", "Rain")
    assert labels(database)[0] == "Rain"
    client_of(database).delete("/api/v1/clips/1/label")
    assert labels(database)[0] == "siren"


@pytest.mark.slow
def test_a_head_is_fitted_tested_and_used_on_the_dashboard(database):
    sounds = ["Truck", "Bell"] * 6
    street = Street(database).hear([(NOON + 3600 * hour, 60, sound) for hour, sound in enumerate(sounds)])
    client, head = logged_in(database), f"/sensors/{street.id}/head"
    assert "needs two labels" in words(client.get(head))
    assert "is a new label" in problem(submit(client, "/clips/1", "/clips/1/label", label="tram"))
    submit(client, "/clips/1", "/clips/1/label", label="tram", source="rail", pollution="unrelated")
    for clip in range(2, 9):
        page = submit(client, f"/clips/{clip}", f"/clips/{clip}/label", label="Tram" if clip % 2 else "Bell")
    assert "ada set it to Bell" in words(page)

    shown = client.get(head)
    assert "100% right, of 8 held-out clips 50% by guessing" in words(shown)
    assert rows(database, schema.sensors)[0].classifier_id is None
    correct(database, 10, "bob", HOSTILE, "other", "related")
    assert "corrections have changed" in problem(client.post(head, data=form_of(shown, head)))
    assert f"cannot be tested: {HOSTILE}" in words(client.get(head))
    assert "head from corrections" in words(submit(client, head, rescore="on"))
    street.hear([(NOON + 86_400, 60, "Truck")])
    assert labels(database)[8:] == ["tram", HOSTILE, "tram", "Bell", "tram"]
    newest = max(rows(database, schema.clips), key=lambda row: row.id)
    assert (newest.source, newest.pollution) == ("rail", "unrelated")

    submit(client, f"/sensors/{street.id}/labels", f"{head}/detach", rescore="on")
    street.scorer.drain()
    assert labels(database)[6:] == ["tram", "Bell", "Truck", HOSTILE, "Truck", "Bell", "Truck"]


def test_neighbouring_clips_cannot_vouch_for_each_other(database):
    """Each occasion has a sound of its own, so only a leak could name it."""
    sounds = ["Car", "Bird", "Wind", "Bell", "Dog", "Piano", "Rain", "Drill"]
    heard = [
        (NOON + 3600 * hour + 300 * step, 60, each) for hour, each in enumerate(sounds) for step in range(5)
    ]
    street = Street(database).hear(heard)
    for clip in range(40):
        correct(database, clip + 1, "ada", "ab"[clip // 5 % 2], "other", "related")
        if clip == 9:
            with pytest.raises(ConflictError, match="two occasions"):
                try_head(database, street.id)
    trial = client_of(database).get(f"/api/v1/sensors/{street.id}/head").json()
    assert trial["accuracy"] <= 0.625 and [each["occasions"] for each in trial["labels"]] == [4, 4]
    assert use_head(database, street.id, trial["version"])
