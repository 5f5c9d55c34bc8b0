"""Sums over long spans must equal those of their quarters, whatever has happened to the clips."""

from collections import Counter

import numpy as np
import pytest
from sqlalchemy import select
from support.serving import rows
from support.streets import Street

from stapes.codecs.container import triggered_stream
from stapes.server.admin import actions
from stapes.server.db import schema
from stapes.server.labels import corrections
from stapes.server.survey.spans import EVERYTHING, LENGTHS, QUARTER, heard_between
from stapes.util.units import DAY

EDGE = 620 * LENGTHS[-1]  # In 2024. Spans of every length begin here.


def between(database, start, end):
    with database.read() as connection:
        heard = heard_between(connection, select(schema.sensors.c.id), start, end)
    return {
        (sensor_id, source, name): value
        for sensor_id, sources in heard.items()
        for source, sums in sources.items()
        for name, value in sums._asdict().items()
        if value
    }


def by_quarters(database, start, end):
    sums = Counter()
    for row in rows(database, schema.quarters):
        if start <= row.start < end:
            sums[row.sensor_id, EVERYTHING, "seconds"] += row.seconds + row.triggered_seconds
            sums[row.sensor_id, EVERYTHING, "sampled_seconds"] += row.seconds
            sums[row.sensor_id, EVERYTHING, "energy"] += row.energy
    for row in rows(database, schema.quarter_sounds):
        if start <= row.start < end and row.source:
            sums[row.sensor_id, row.source, "seconds"] += row.seconds
    return dict(+sums)


def test_any_stretch_of_time_holds_each_of_its_quarters_once(each_database):
    random = np.random.default_rng(0)

    def moments(count):
        return (EDGE + random.choice([-1, 1], count) * (70 * DAY) ** random.uniform(0, 1, count)).astype(int)

    for street in Street(each_database, "one"), Street(each_database, "other"):
        for stream in (1, 2, triggered_stream(3)):  # The later ones come late, and overlap the first.
            sounds = random.integers(40, 90, 25).tolist(), random.choice(["Car", "Bird", "Siren"], 25)
            street.hear(zip(moments(25).tolist(), *sounds, strict=True), stream)
    for clip in street.clips[::9]:
        corrections.correct(each_database, clip.id, "ada", "Train")
    actions.score_again(each_database, street.id)
    street.scorer.drain()

    assert {row.length for row in rows(each_database, schema.span_sums)} == set(LENGTHS)
    stretches = [(0, 10**12), (EDGE, EDGE + QUARTER), (EDGE, 0), *np.sort(moments((40, 2))).tolist()]
    for stretch in stretches:
        assert between(each_database, *stretch) == pytest.approx(by_quarters(each_database, *stretch))


def test_a_source_that_was_corrected_away_is_no_longer_heard(database):
    street = Street(database).hear([(EDGE, 60, "Car"), (EDGE + 3.3, 60, "Car"), (EDGE + 4.7, 60, "Car")])
    for clip in street.clips:
        corrections.correct(database, clip.id, "ada", "Train")
    assert {source for _, source, _ in between(database, 0, 10**12)} == {EVERYTHING, "rail"}
