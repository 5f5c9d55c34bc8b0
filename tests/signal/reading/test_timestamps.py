import os
import struct
import time
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.audio_files import motor, write_coded, write_wave

import stapes
from stapes.signal.reading.timestamps import parse_zone, recording_start

SIX = datetime(2024, 5, 1, 6, tzinfo=UTC).timestamp()
HOUR = 3600


def start(name="a.wav", zone="UTC", modified=0, **tags):
    found = recording_start(tags, name, 60, modified, parse_zone(zone))
    return found and found.time


@pytest.mark.parametrize(
    ("name", "after_six"),
    [
        ("20240501_060000.WAV", 0),
        ("20240501_060000T.WAV", 0),
        ("20240501_060000_250.WAV", 0.25),
        ("S4A01234_20240501$060000.wav", 0),
        ("pump 12345678_20240501060000.flac", 0),
        ("2024-05-01 06.00.00.m4a", 0),
        ("2024-05-01_06h00m00s.wav", 0),
        ("Audio 2024-05-01 at 06.00.00 PM.opus", 12 * HOUR),
        ("20240501T080000+0200.wav", 0),
        ("2024-05-01T01-00-00-05:00.wav", 0),
        ("20240501_080000_UTC+2.wav", 0),
        ("20240501_060000-0100.wav", 0),
        ("site_20240501_020000(-0400).wav", 0),
        ("site_20240501_020000_-0400.wav", 0),
        ("2024-05-01-birdnet-06:00:00.wav", 0),
        ("2024-05-01-birdnet-RTSP_1-06:00:00.wav", 0),
        ("20240501_060000-20240501_070000.wav", 0),
    ],
)
def test_a_name_with_the_year_first_gives_the_time(name, after_six):
    assert start(name) == SIX + after_six


@pytest.mark.parametrize(
    "name",
    [
        "01-05-2024 06.00.00.wav",
        "01052024_060000.wav",
        "240501_060000.wav",
        "20240501_0001.wav",
        "20241301_060000.wav",
        "19700101_000010.WAV",
        "20000101_000010.WAV",
        "normal_id_00_00000123.wav",
    ],
)
def test_an_ambiguous_name_or_an_unset_clock_gives_none(name):
    assert start(name) is None


@pytest.mark.parametrize(
    "tags",
    [
        {"guano": "GUANO|Version:1.0\nno colon\nTE:?\nTimestamp: 2024-05-01T01:00:00-05:00\r\n"},
        {
            "guano": "Timestamp:2024-05-01T02:30:00",
            "comment": "Recorded at 02:30:00 01/05/2024 (UTC-3:30) by",
        },
        {"guano": "Timestamp:soon", "comment": "Recorded at 06:00:00.000 01/05/2024 (UTC) by"},
        {"guano": "Timestamp:2024-05-01T15:00:00"},
        {"date": "2024:05:01", "creation_time": "15-00-00"},
        {
            "com.apple.quicktime.creationdate": "2024-05-01T08:00:00+0200",
            "creation_time": "2025-01-01T00:00Z",
        },
        {"creation_time": "2024-05-01T06:01:00.000000Z", "com.android.version": "14"},
    ],
)
def test_a_header_outranks_the_name_and_its_zone_outranks_the_option(tags):
    assert start("20200101_000000.wav", "Asia/Tokyo", **tags) == SIX


def test_the_files_date_tells_which_pass_of_a_repeated_hour_it_was():
    first = datetime(2024, 10, 27, 0, 30, tzinfo=UTC).timestamp()
    name = "20241027_023000.wav"
    assert [start(name, "Europe/Paris", first + late + 60) - first for late in (0, HOUR)] == [0, HOUR]
    copied = recording_start({}, name, 60, first + 1e6, parse_zone("Europe/Paris"))
    assert copied.time == first and "twice" in copied.assumption


def test_without_a_zone_the_machines_is_taken_and_named():
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("TZ", "EST5")
            time.tzset()
            found = recording_start({}, "20240501_010000.wav", 1, 0, None)
    finally:
        time.tzset()
    assert found.time == SIX and "EST (-0500)" in found.assumption


@pytest.mark.parametrize("zone", ["Paris", "", "../x", "Europe", "+25", "\0", 2])
def test_an_unknown_zone_is_refused(zone):
    with pytest.raises(stapes.SettingError, match="a zone is"):
        parse_zone(zone)


def test_times_are_found_in_real_files_whatever_else_their_tags_hold(tmp_path):
    bext = bytes(320) + b"2024-05-0108:00:00" + struct.pack("<QH", 0, 1) + bytes(254)
    moth = b"Recorded at 01:00:00 01/05/2024 (UTC-5) by AudioMoth at 20\xb0C"
    paths = [
        write_wave(tmp_path / "guano.wav", motor(2), guan=b"Note:\xe9\nTimestamp:2024-05-01T06:00:00Z"),
        write_wave(tmp_path / "bwf.wav", motor(2), bext=bext),
        write_wave(tmp_path / "moth.wav", motor(2), comment=moth),
        write_coded(
            tmp_path / "a.m4a", motor(2), 16_000, "aac", tags={"creation_time": "2024-05-01T06:00:00Z"}
        ),
        write_wave(tmp_path / os.fsdecode(b"\xe9 20240501_080000.wav"), motor(2)),
    ]
    for path in paths:
        assert [clip.time for clip in stapes.read_clips(path, 1, zone="Europe/Paris")] == [SIX, SIX + 1], path


@settings(derandomize=True, max_examples=200, deadline=None)
@given(
    st.sampled_from(["", "2024-05-01T06:00:00", "0001-01-01T00:00:00"]), st.text("0129TZ+-:._ ", max_size=8)
)
def test_any_text_gives_a_credible_time_or_none(head, tail):
    text = head + tail
    for tags in (
        {"guano": f"Timestamp:{text}"},
        {"creation_time": text, "com.android.version": ""},
        {"com.apple.quicktime.creationdate": text},
        {"comment": f"Recorded at 06:00:00 01/05/2024 (UTC{tail})"},
    ):
        assert 9e8 < (start(text, **tags) or 1e9) < 5e9
