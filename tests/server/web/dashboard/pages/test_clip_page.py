import base64
import io
import re

import numpy as np
import pytest
import soundfile
from PIL import Image
from support.classifiers import WEIGHTS
from support.serving import SECONDS, Machine, batch, healthy, sounds
from support.viewing import words

import stapes
from stapes.archive import Archive
from stapes.server.admin import actions
from stapes.server.ingest import store


@pytest.mark.slow
@pytest.mark.parametrize(("codec", "rebuilt"), [("mel:1000", True), ("opus:24000", False), ("raw", False)])
def test_a_faint_whistle_can_be_seen_and_heard_and_a_reconstruction_says_so(database, client, codec, rebuilt):
    Machine(database).send(sounds(2_000, 1, 0.05, codec))
    page = client.get("/clips/1")
    assert ("Reconstructed from the spectrogram" in words(page)) == rebuilt

    shades = np.array(Image.open(io.BytesIO(base64.b64decode(re.search('base64,([^"]*)', page.text)[1]))))
    label_top = float(re.search(r'y="([0-9.]+)%">2k<', page.text)[1])
    assert 100 * (shades.mean(axis=1).argmax() + 0.5) / len(shades) == pytest.approx(label_top, abs=2)

    whole = client.get("/clips/1/sound.wav").content
    samples, rate = soundfile.read(io.BytesIO(whole))
    assert (len(samples), np.abs(samples).max()) == (SECONDS * rate, pytest.approx(0.5, abs=0.01))
    assert np.abs(np.fft.rfft(samples)).argmax() / SECONDS == pytest.approx(2_000, rel=0.05)
    part = client.get("/clips/1/sound.wav", headers={"Range": "bytes=100-199"})
    assert (part.status_code, part.content) == (206, whole[100:200])


def test_a_digest_has_no_sound_until_its_owner_allows_a_replay_and_it_comes(database, client):
    pump = Machine(database)
    pump.send(healthy(0, 1))
    assert "This sensor sends no replays" in words(client.get("/clips/1"))
    assert client.get("/clips/1/sound.wav").status_code == 404
    pump.beat(interval=60, replay=["mel"])
    assert "Ask the sensor for its sound" in words(client.get("/clips/1"))
    assert "The sensor was asked for this clip" in words(client.post("/clips/1/replay"))
    store.take(database, pump.id, "replay", batch(sounds(count=1, codec="mel:400")))
    assert "sent again as mel" in words(client.get("/clips/1"))
    assert client.get("/clips/1/sound.wav").content.startswith(b"RIFF")


def test_a_learned_codecs_clip_plays_once_the_server_has_its_weights(database, client):
    weights, noise = Archive.load(WEIGHTS), np.random.default_rng(0).normal(0, 0.05, 16_000)
    Machine(database).send([stapes.encode(noise, 16_000, "twostage", weights=weights)])
    assert "It cannot be decoded: the server has no weights" in words(client.get("/clips/1"))
    actions.attach(database, weights, "weights")
    assert "Spectrogram" in words(client.get("/clips/1"))
    assert soundfile.info(io.BytesIO(client.get("/clips/1/sound.wav").content)).duration == 1
