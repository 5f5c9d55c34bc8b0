import os
import shutil
import time

import numpy as np
import pytest
import soundfile
from support.audio_files import motor, write_wave
from support.brokers import wait_until

from stapes.codecs.container import is_triggered
from stapes.codecs.files.records import records_of
from stapes.codecs.registry import make_codec
from stapes.edge.clock import Clock
from stapes.edge.sources import folder_progress, folder_scan
from stapes.edge.sources.folder_progress import FileStamp, FolderProgress


def packets(*paths):
    return [record.packet for path in paths for record in records_of(path, make_codec("digest"), 1)]


def arrived(server):
    return [record.packet for record in server.records]


def test_recordings_are_sent_once_in_natural_order_and_left_as_they_are(sensor, server, record, folder):
    paths = [record("a/2.wav", 3), record("a/10.WAV", gain=0.5), record("b/1.wav", gain=0.2)]
    paths.append(paths.pop().rename(folder / os.fsdecode(b"b/caf\xe9.wav")))
    record(".hidden.wav")
    (folder / "a" / "loop").symlink_to(folder)
    os.mkfifo(folder / "pipe.wav")
    before = [(path.read_bytes(), FileStamp.at(path)) for path in paths]
    assert sensor.once() and sensor.once()
    assert arrived(server) == packets(*paths)
    assert [(path.read_bytes(), FileStamp.at(path)) for path in paths] == before


@pytest.mark.slow
def test_a_touched_or_renamed_file_is_not_new_but_a_copy_or_an_overwritten_one_is(
    sensor, server, record, folder
):
    path = record("1.wav")
    sensor.once()
    os.utime(path, (1.7e9, 1.7e9))
    sensor.once()
    path = path.rename(folder / "2.wav")
    sensor.once()
    assert len(server.records) == 1
    shutil.copy2(path, folder / "3.wav")
    record("1.wav", gain=0.5)
    sensor.once()
    record("2.wav", gain=0.2)
    sensor.once()
    assert len({each.stream for each in server.records}) == len(server.records) == 4


def test_a_recording_that_grows_after_a_pause_gives_only_its_new_clips(sensor, server, record):
    path = record("1.wav", 5)
    whole = path.read_bytes()
    path.write_bytes(whole[:-96_000])
    sensor.once()
    path.write_bytes(whole)
    sensor.once()
    assert [(each.stream, each.sequence) for each in server.records] == [
        (server.records[0].stream, sequence) for sequence in range(5)
    ]
    assert arrived(server) == packets(path)


def test_a_lost_outbox_gives_the_same_identities_again(sensor, server, record, tmp_path):
    record("1.wav")
    sensor.once()
    sensor.once(outbox=tmp_path / "another")
    assert len(server.records) == 2 and len({(each.stream, each.sequence) for each in server.records}) == 1


def test_a_file_that_is_open_for_writing_waits_and_holds_up_nothing(sensor, server, record, folder):
    whole = record(".whole.wav", 3)
    with (folder / "1.wav").open("wb", buffering=0) as growing:
        growing.write(whole.read_bytes()[:50_000])
        other = record("2.wav", gain=0.5)
        sensor.start()
        wait_until(lambda: server.records)
        growing.write(whole.read_bytes()[50_000:])
    wait_until(lambda: len(server.records) == 4)
    assert arrived(server) == packets(other, whole)


def test_a_file_is_complete_only_when_it_has_not_changed_for_a_while(
    open_outbox, record, folder, monkeypatch
):
    scanner = folder_scan.FolderScanner(folder, FolderProgress(open_outbox().store, folder), 10, print)

    def complete_at(second):
        monkeypatch.setattr(folder_scan, "moment", lambda: second)
        scanner.scan()
        return [name for name, _ in scanner.complete()]

    os.utime(record("1.wav"), (0, 0))  # An old date proves nothing, since clocks differ.
    assert complete_at(0) == []
    record("1.wav", 2)
    assert [complete_at(second) for second in (9, 18, 19)] == [[], [], ["1.wav"]]


def test_a_bad_file_is_reported_once_and_holds_up_nothing(sensor, server, record, folder, caplog):
    (folder / "1.wav").write_bytes(b"not sound")
    (folder / "2.flac").touch()
    good = record("3.wav")
    assert not sensor.once()
    assert arrived(server) == packets(good) and server.heartbeats[-1].dropped == 2
    assert sensor.once()
    assert caplog.text.count("1.wav: not a WAV") == caplog.text.count("2.flac: the file is empty") == 1
    record("1.wav", gain=0.5)
    assert sensor.once() and len(server.records) == 2


@pytest.mark.slow
def test_a_full_outbox_makes_the_folder_wait_and_drops_nothing(sensor, server, record):
    record("long.wav", 12)
    server.interfere = lambda kind, body: kind == "packets" and server.refusal(503)
    sensor.start(clip=0.2, outbox_size=3_000)
    wait_until(lambda: server.heartbeats and server.heartbeats[-1].waiting >= 20)
    sensor.stop()  # In the middle of the file.
    server.interfere = lambda kind, body: None
    assert sensor.once(clip=0.2, outbox_size=3_000)
    assert sorted(each.sequence for each in server.records) == list(range(60))
    assert server.heartbeats[-1].dropped == 0


@pytest.mark.slow
def test_an_unplugged_disk_is_reported_and_nothing_is_taken_twice(sensor, server, record, folder, tmp_path):
    record("1.wav")
    sensor.start()
    wait_until(lambda: server.records)
    folder.rename(tmp_path / "away")
    wait_until(lambda: server.heartbeats[-1].source == "stalled")
    (tmp_path / "away").rename(folder)
    record("2.wav", gain=0.5)
    wait_until(lambda: server.heartbeats[-1].source == "ok" and len(server.records) >= 2)
    assert arrived(server) == packets(folder / "1.wav", folder / "2.wav")


def test_a_recorder_that_stops_is_reported(sensor, server):
    sensor.start(stall=0.3)
    wait_until(lambda: server.heartbeats and server.heartbeats[-1].source == "stalled")


def test_clips_are_dated_back_from_the_end_of_their_file_unless_that_date_is_absurd(sensor, server, record):
    for name, stamp in [("1.wav", 1.7e9), ("2.wav", 500), ("3.wav", time.time() + 1e7)]:
        os.utime(record(name, 2), (stamp, stamp))
    sensor.once(clock=Clock(lambda: True))
    assert [each.time for each in server.records] == [1.7e9 - 2, 1.7e9 - 1, None, None, None, None]


@pytest.mark.parametrize("slow_by", [time.time(), 86_400], ids=["in 1970", "a day slow"])
def test_a_file_stamped_by_a_wrong_clock_gets_its_true_time(sensor, server, record, slow_by):
    clock = Clock(lambda: False, lambda: time.time() - slow_by)
    path, now = record("1.wav"), time.time()
    os.utime(path, (now - slow_by, now - slow_by))
    sensor.once(clock=clock)
    assert server.records[0].time == pytest.approx(now - 1, abs=5)


def test_a_schedule_picks_one_clip_in_each_interval_across_restarts(sensor, server, record):
    for index in range(3):
        os.utime(record(f"{index}.wav", 3), (1.7e9 + 3 * index + 3,) * 2)
        sensor.once(every=4)
    assert [each.time - 1.7e9 for each in server.records] == [0, 4, 8]


def test_copied_files_get_no_time_and_are_scheduled_as_one_recording(sensor, server, record):
    for index in range(4):
        os.utime(record(f"{index}.wav", 3), (1.7e9 + 3 + index / 100,) * 2)
    sensor.once(every=4)
    assert [(each.time, each.start) for each in server.records] == [(None, 0), (None, 1), (None, 2)]


def test_only_loud_clips_are_sent_if_asked(sensor, server, folder):
    samples = np.random.default_rng(0).normal(0, 0.001, 6 * 8_000)
    samples[28_000:28_800] *= 100
    soundfile.write(folder / "1.wav", samples, 8_000)
    sensor.once(rise=15)
    assert [each.start for each in server.records] == [3]
    assert is_triggered(server.records[0].stream)


def test_the_clips_of_a_recorder_with_its_own_trigger_are_marked(sensor, server, record):
    record("20240501_060000.WAV")
    record("20240501_070000T.WAV", gain=0.5)
    sensor.once()
    assert [is_triggered(each.stream) for each in server.records] == [False, True]


def test_deleted_files_are_forgotten_in_the_end(sensor, record, open_outbox, folder, monkeypatch):
    monkeypatch.setattr(folder_progress, "_SPARE_ROWS", 1)
    paths = [record(f"{index}.wav", 0.2) for index in range(4)]
    sensor.once()
    for path in paths[1:]:
        path.unlink()
    sensor.once()
    assert list(FolderProgress(open_outbox().store, folder).finished()) == ["0.wav"]


def test_a_folder_without_recordings_is_named_as_such(sensor, folder, caplog):
    (folder / "pump.stapes").touch()
    assert sensor.once() and "holds no audio recordings" in caplog.text


def test_the_recorders_own_time_outranks_the_files_date(sensor, server, folder):
    for second in range(3):
        path = write_wave(
            folder / f"{second}.wav", motor(1), guan=b"Timestamp:2023-11-14T17:13:2%d-05:00" % second
        )
        os.utime(path, (1.75e9, 1.75e9))
    assert sensor.once()
    assert [each.time - 1.7e9 for each in server.records] == [0, 1, 2]


def test_a_name_from_this_computers_wrong_clock_is_corrected(sensor, server, record):
    clock, wrong = Clock(lambda: False, lambda: time.time() - 86_400), time.time() - 86_400
    os.utime(record(time.strftime("%Y%m%dT%H%M%SZ.wav", time.gmtime(wrong - 1))), (wrong, wrong))
    sensor.once(clock=clock)
    assert server.records[0].time == pytest.approx(wrong + 86_400, abs=5)


@pytest.mark.parametrize("names", [("a/1.wav", "b/1.wav"), ("north_1.wav", "south_1.wav")])
def test_two_recorders_on_one_schedule_are_not_taken_for_copies(sensor, server, record, names):
    for name, gain in zip(names, (1, 0.5), strict=True):
        os.utime(record(name, gain=gain), (1.7e9, 1.7e9))
    sensor.once()
    assert [each.time for each in server.records] == [1.7e9 - 1] * 2


@pytest.mark.parametrize("stated", [0, 6 * 16_000])
def test_a_flac_with_a_wrong_length_is_dated_by_its_true_one(sensor, server, folder, stated):
    soundfile.write(path := folder / "a.flac", motor(3), 16_000)
    data = path.read_bytes()
    path.write_bytes(data[:22] + stated.to_bytes(4) + data[26:])
    os.utime(path, (1.7e9 + 3,) * 2)
    sensor.once()
    assert [each.time - 1.7e9 for each in server.records] == [0, 1, 2]


@pytest.mark.slow
@pytest.mark.parametrize("failure", [TypeError("ours"), MemoryError(), OSError(5, "Input/output error")])
def test_a_failure_of_ours_does_not_use_up_a_recording(sensor, server, record, monkeypatch, caplog, failure):
    def fail(*arguments, **options):
        raise failure

    path = record("1.wav", 2)
    with monkeypatch.context() as patch:
        patch.setattr("av.open" if isinstance(failure, TypeError) else "stapes.signal.reading._take", fail)
        assert not sensor.once() and "tried again" in caplog.text
    assert sensor.once()
    assert arrived(server) == packets(path) and server.heartbeats[-1].dropped == 0


def test_after_an_upgrade_only_files_that_gave_nothing_are_read_again(sensor, server, record, open_outbox):
    paths = [record("1.wav"), record("2.wav", gain=0.5)]
    sensor.once()
    store = open_outbox().store
    with store.transaction() as database:  # As the first release left a file on which it had failed.
        database.execute("DELETE FROM notes WHERE name = 'reader'")
        database.execute("UPDATE files SET resume = 0 WHERE name = ?", [b"2.wav"])
    store.close()
    sensor.once()
    assert arrived(server) == packets(*paths, paths[1])


def test_copies_with_free_names_get_no_time(sensor, server, record):
    for name, gain in [("pump.wav", 1), ("fan.wav", 0.5)]:
        os.utime(record(name, gain=gain), (1.7e9 + gain / 100,) * 2)
    sensor.once()
    assert [each.time for each in server.records] == [None, None]
