import pytest
from support.serving import Machine, healthy, sounds
from support.viewing import client_of, words

from stapes.server.web.dashboard import decode_process, playback


class Frail:
    """A job that runs this code in the decoding process, which cannot import the tests."""

    def __init__(self, code):
        self.code = code

    def __reduce__(self):
        return eval, (f"lambda *_: exec({self.code!r})",)


@pytest.mark.slow
def test_a_decoder_that_crashes_or_hangs_costs_its_page_alone(database, client, monkeypatch):
    Machine(database).send(sounds(count=1, codec="mel:400"), score=False)
    for code, seconds in (("import os; os.kill(os.getpid(), 9)", 600), ("sum(range(10**15))", 0.3)):
        with monkeypatch.context() as frail:
            frail.setattr(playback, "picture", Frail(code))
            frail.setattr(decode_process, "PATIENCE_SECONDS", seconds)
            assert "It cannot be decoded: its decoder failed" in words(client.get("/clips/1"))
    assert "Spectrogram" in words(client.get("/clips/1"))


def test_a_long_job_holds_up_neither_digests_nor_sound_that_is_ready(each_database, monkeypatch):
    Machine(each_database).send(healthy(0, 1) + sounds(count=2, codec="mel:400"), score=False)
    client = client_of(each_database)
    client.get("/clips/2/sound.wav").raise_for_status()
    monkeypatch.setattr(decode_process, "QUEUE_SECONDS", 0)
    with decode_process._turn:
        assert "Steady sound" in words(client.get("/clips/1"))
        assert [client.get(f"/clips/{clip}/sound.wav").status_code for clip in (2, 3)] == [200, 429]
