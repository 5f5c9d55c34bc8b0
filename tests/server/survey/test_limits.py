import time

import pytest
from support.serving import rows, told
from support.streets import Street
from support.viewing import NOON

from stapes.codecs.container import triggered_stream
from stapes.errors import SettingError
from stapes.server.db import schema

HOUR = 3_600
MIDNIGHT = int(time.time() - 12 * HOUR) // 86_400 * 86_400
"""Of 12 to 36 hours ago."""


def messages(database):
    return [row.message for row in rows(database, schema.events, schema.events.c.kind == "noise_limit")]


def test_an_hour_over_the_limit_is_told_once_a_night_with_its_source(each_database):
    street = Street(each_database, day_limit=70, night_limit=55)
    street.hear([(MIDNIGHT + 600 * turn, 50) for turn in range(5)] + [(MIDNIGHT + 3_000, 70, "Jackhammer")])
    assert told(each_database) == []  # The rest of the hour may yet be quiet.
    street.hear([(MIDNIGHT + 2 * HOUR, 50)])
    (message,) = messages(each_database)
    assert (message["laeq"], message["source"], message["period"]) == (62.4, "construction", "night")
    assert "against 55 by night; 95% of the energy is from construction (Jackhammer)" in message["text"]
    street.hear((MIDNIGHT + 600 * turn, 65) for turn in range(13, 54))
    assert told(each_database) == ["noise_limit"]
    street.hear((MIDNIGHT + 600 * turn, 75, "Music") for turn in range(54, 61))
    assert [(each["period"], each["source"]) for each in messages(each_database)[1:]] == [("day", "music")]


def test_loud_moments_pass_a_limit_only_by_their_own_energy(database):
    street, stream = Street(database, night_limit=55), triggered_stream(1)
    street.hear([(MIDNIGHT + 600 * turn, 70) for turn in range(8)], stream)
    assert told(database) == []
    street.hear([(MIDNIGHT + 2 * HOUR, 90, "Siren")], stream)
    assert messages(database)[0]["detail"].startswith("at least 64.4 dB(A)")


def test_old_recordings_call_nobody_and_a_limit_needs_a_calibration(database):
    Street(database, day_limit=55).hear((NOON + 600 * turn, 90) for turn in range(8))
    assert told(database) == []
    with pytest.raises(SettingError, match="needs a calibration"):
        Street(database, "other", calibration=None, night_limit=55)
