import re

import pytest
from sqlalchemy import event, insert, update
from support.serving import Machine, batch, dead, faulty, healthy, rows, sounds
from support.viewing import NOON, alarming, client_of, problem, street, watched, words

from stapes.server.admin import manage
from stapes.server.db import schema
from stapes.server.ingest import store
from stapes.server.web.dashboard.charts import scores
from stapes.server.web.dashboard.charts.time_ranges import SPANS, history_of
from stapes.server.web.dashboard.local_time import Clock
from stapes.util.units import DAY, HOUR


def test_an_alarm_shows_with_its_reason_its_scores_and_its_spectrum(each_database, monkeypatch):
    pump = alarming(each_database, began=NOON)
    pump.beat(interval=600, waiting=7, dropped=2)
    store.take_packets(each_database, pump.id, batch([b"\x01"], first=900))
    client = client_of(each_database)
    said = words(client.get("/sensors/1"))
    assert pump.alarms[0].explanation[1:] in said and "10 clips in" in said and "Trend dB against" in said
    assert re.search(r"What changed .*2 kHz.* 90% of the baseline's clips", said)
    assert (
        "7 waiting, 2 dropped" in said
        and "Set aside 1 packet" in said
        and "1.63 kB in 32 clips so far" in said
    )
    assert all("flagged clip" in words(client.get(f"/sensors/1?span={span}")) for span in SPANS)
    monkeypatch.setattr(scores, "MOST_CLIPS", 10)
    monkeypatch.setattr("stapes.server.web.dashboard.charts.life.HOUR", 1)
    assert re.search("Hourly means.* mean score .* By hour", words(client.get("/sensors/1?span=week")))


def test_a_short_life_of_many_clips_is_drawn_from_the_hourly_sums(each_database, monkeypatch):
    count, client = len(alarming(each_database, began=NOON).clips), client_of(each_database)
    for most, caption in ((count, "Clips from"), (count - 1, "Hourly means from")):
        monkeypatch.setattr("stapes.server.web.dashboard.charts.life._MOST_CLIPS", most)
        assert caption in words(client.get("/sensors/1"))


def test_flagged_clips_are_drawn_above_the_threshold_and_lead_to_their_pages(database):
    pump = alarming(database, began=NOON)
    with database.read() as connection:
        plot, _ = scores.score_trend(connection, pump.id, history_of(connection, pump.id), "latest", Clock())
    flagged = [clip for clip in pump.clips if clip.verdict == "anomaly"]
    assert [mark.href for mark in plot.marks] == [f"/clips/{clip.id}" for clip in flagged]
    assert all(0 < mark.y < plot.top(flagged[0].threshold) < 100 for mark in plot.marks)


@pytest.mark.parametrize("most_clips", [2_000, 0])
def test_the_threshold_is_within_the_chart_when_every_score_is_over_it(database, monkeypatch, most_clips):
    monkeypatch.setattr(scores, "MOST_CLIPS", most_clips)
    pump = Machine(database)
    pump.send(healthy(0, 1), began=NOON)
    with database.write() as connection:
        connection.execute(update(schema.clips).values(verdict="anomaly", score=2.43, threshold=2.22))
        connection.execute(update(schema.hours).values(scored=1, score_sum=2.43, threshold_sum=2.22))
        plot, _ = scores.score_trend(connection, pump.id, history_of(connection, pump.id), "day", Clock())
    assert plot.y.low <= 2.22 < 2.43 <= plot.y.high


@pytest.mark.slow
def test_a_street_that_was_taken_for_a_machine_says_so_until_its_task_is_set(database, client):
    watched(database)
    assert "street" not in words(client.get("/sensors/1"))
    sensor = Machine(database, "square")
    sensor.send(sounds(count=1, codec="mel:400"))
    assert "It is taken for a machine" in words(client.get("/sensors/2"))
    for number in (1, 2):
        manage.configure(database, number, task="classify")
        assert not re.search(
            "taken for|no lasting change|Learn again", words(client.get(f"/sensors/{number}"))
        )


def test_bytes_are_counted_by_the_viewers_days(database, client):
    pump = Machine(database)
    for hours, count in ((0, 1), (11.5, 2), (24, 4), (48, 8)):
        pump.send(healthy(0, count), began=NOON + hours * HOUR)
    assert "204 B in 4 clips a day, over 1 whole day" in words(client.get("/sensors/1"))
    client.cookies["stapes_zone"] = "Europe/Berlin"
    assert "306 B in 6 clips a day, over 1 whole day" in words(client.get("/sensors/1"))


def test_every_kind_of_sensor_and_clip_has_a_page(database, client):
    Machine(database, "never heard")
    Machine(database, "dead from the start").send(dead(3))
    Machine(database, "no classifier", task="classify").send(sounds(count=1, codec="mel:400"))
    changed = watched(database, "another codec")
    changed.send(sounds(count=1, codec="mel:400"))
    Machine(database, "not yet scored").send(healthy(0, 1), score=False)
    pages = [words(client.get(f"/sensors/{number}?span=day")) for number in range(1, 6)]
    assert "No clip has arrived yet" in pages[0] and "Machine off or microphone dead" in pages[1]
    assert (
        "the server has no classifier" in pages[2] and "Not scored" in pages[3] and "In the queue" in pages[4]
    )
    for clip in {(clip.sensor_id, clip.verdict): clip for clip in rows(database, schema.clips)}.values():
        assert f"{clip.bytes} B of {clip.codec}" in words(client.get(f"/clips/{clip.id}"))


def test_paging_through_clips_that_share_one_time_shows_each_once(database, client):
    pump = Machine(database)
    for _ in range(55):
        pump.send(faulty(1), began=NOON, score=False)
    first = client.get("/sensors/1/clips").text
    second = client.get(re.search('href="([^"]*)">Older', first)[1]).text
    assert re.findall(r'href="/clips/(\d+)"', first + second) == [str(number) for number in range(55, 0, -1)]


@pytest.mark.parametrize("path", ["/sensors/9", "/clips/9", "/nowhere", "/sensors/1?span=x"])
def test_a_wrong_address_gets_a_page_that_says_so(client, path):
    response = client.get(path)
    assert 400 <= response.status_code < 500 and "Back to the fleet" in response.text


def test_an_impossible_day_is_named_on_the_page_that_asked_for_it(client):
    response = client.get("/sounds?day=0001-01-01")
    assert response.status_code == 400 and "no clips from the year 1" in problem(response)
    assert 'name="day"' in response.text


@pytest.mark.slow
def test_old_history_makes_no_page_do_more_work(database, client):
    """SQLite counts its own steps, so this holds on a machine of any speed."""
    alarming(database, began=NOON)
    street(database)
    steps = []
    event.listen(
        database.engine, "checkout", lambda raw, *_: raw.set_progress_handler(lambda: steps.append(1), 10)
    )

    def work(path):
        steps.clear()
        client.get(path).raise_for_status()
        return len(steps)

    def add_history(first, end):
        with database.write() as connection:
            for table in (schema.clips, schema.hours, schema.hour_labels):
                for row in {row.sensor_id: row._asdict() for row in rows(database, table)}.values():
                    row.pop("id", None)
                    ages = ((at, NOON - 400 * DAY - at * HOUR) for at in range(first, end))
                    old = [
                        {**row, "sequence": at, "time": time, "hour": time, "alarm_id": None}
                        for at, time in ages
                    ]
                    connection.execute(insert(table), [{name: each[name] for name in row} for each in old])

    paths = ["/", "/alarms", "/sounds", "/metrics", "/sensors/2", "/sensors/1/clips", "/clips/30"]
    paths += [f"/sensors/1?span={span}" for span in SPANS]
    add_history(100, 400)
    before = {path: work(path) for path in paths}
    add_history(400, 1_400)
    assert [path for path in paths if work(path) > before[path] + 20] == []
