import pytest
from support.bench_data import write_clip

from stapes.lab.harness.codec_under_test import make_candidates
from stapes.lab.harness.packet_cache import PacketCache
from stapes.lab.harness.recordings import survey


def test_packets_follow_the_sound_and_survive_damage(tmp_path):
    (candidate,) = make_candidates(["digest:20"])
    cache, path = PacketCache(tmp_path / "cache"), write_clip(tmp_path / "a.wav")
    before = survey([path], None, 1, pytest.fail)[path]
    packet = cache.packet(candidate, before)
    assert packet == candidate.codec.encode(before.read())
    assert cache.cost(candidate, [before]).bitrate == 8 * len(packet)

    (stored,) = (tmp_path / "cache" / "packets").glob("*/*")
    stored.write_bytes(stored.read_bytes()[:-1])
    assert cache.packet(candidate, before) == packet

    renamed = path.rename(tmp_path / "b.wav")
    write_clip(path, faulty=True)
    found = survey([path, renamed], None, 1, pytest.fail)
    assert found[renamed].key == before.key
    assert cache.packet(candidate, found[path]) != packet
