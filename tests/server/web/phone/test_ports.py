"""The page's JavaScript against the conformance vectors and against Python, in a real Chromium."""

import json
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from support.browsers import chromium, serving, visiting
from support.taggers import tone

import stapes
from stapes.codecs.tags import TagsCodec
from stapes.codecs.tags.codec import quantised
from stapes.codecs.tags.packet import BANDS, NO_BAND, write_body
from stapes.codecs.tags.speech import may_hold_speech, whitened
from stapes.codecs.tags.tagger import open_tagger
from stapes.server.web.app import create_app
from stapes.server.web.phone import links
from stapes.signal.levels import Levels
from stapes.signal.rungs import Waveform
from stapes.signal.spectrum import centred

VECTORS = json.loads((Path(__file__).parents[3] / "codecs" / "tags" / "vectors.json").read_text())
CODER = """async (token) => {
    const [{ Coder }, { TaggerFiles }, { ask }] = await Promise.all(
        ["coder/coder", "coder/download", "server"].map((name) => import(`/phone/static/${name}.js`)),
    );
    const { tagger } = await (await ask("survey", token)).json();
    window.coder = await Coder.start();
    await coder.load(tagger, await new TaggerFiles(tagger.files, token).complete(() => {}));
}"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as opened:
        yield opened


@pytest.fixture
def page(database, browser):
    with serving(create_app(database)) as url, visiting(browser, url) as opened:
        opened.goto("/phone/")
        yield opened


def from_javascript(page, givens):
    """Each one's packets at every budget."""
    return page.evaluate(
        """async (text) => {
            const { tagsPacket } = await import("/phone/static/coder/tags.js");
            return JSON.parse(text).map((given) => {
                const probabilities = Array(527).fill(0);
                for (const [index, value] of given.probabilities) probabilities[index] = value;
                const at = (_, more) => tagsPacket({ ...given, probabilities }, 11 + more).join();
                return Array.from({ length: 212 }, at);
            });
        }""",
        json.dumps(givens),
    )


def from_python(given):
    probabilities = np.zeros(527)
    for index, probability in given["probabilities"]:
        probabilities[index] = probability
    levels = Levels(given["laeq"], given["lafmax"], given["la90"])
    fields = quantised(given["seconds"], levels, probabilities, given["tagger"])
    return [b"\x0a" + write_body(fields, size, lambda: [NO_BAND] * BANDS) for size in range(10, 222)]


def drawn(rng):
    laeq, count = rng.uniform(-130, 10), rng.integers(0, 40)
    classes = rng.permutation(527)[:count].tolist()
    return {
        "seconds": rng.integers(1, 101) / 10,
        "laeq": laeq,
        "lafmax": laeq + rng.uniform(0, 45),
        "la90": laeq - rng.uniform(-1, 90),
        "tagger": int(rng.integers(256)),
        "probabilities": list(zip(classes, 10 ** rng.uniform(-4.5, 0, count), strict=True)),
    }


def test_packets_are_the_pinned_ones_and_pythons_but_for_the_bands(page):
    rng = np.random.default_rng(0)
    givens = [vector["given"] for vector in VECTORS["packets"]] + [drawn(rng) for _ in range(20)]
    # Every class, faint and then just probable enough to name.
    for value, first in product((0.08, 0.11), (0, 264)):
        givens.append(drawn(rng) | {"probabilities": [(first + more, value) for more in range(263)]})
    made = [[bytes(map(int, text.split(","))) for text in each] for each in from_javascript(page, givens)]
    assert made == [from_python(given) for given in givens]
    for vector, packets in zip(VECTORS["packets"], made, strict=False):
        size = 32 if len(vector["fields"]["classes"]) > 20 else 11  # A short list reaches the bands early.
        if vector["fields"]["classes"]:
            assert packets[size - 11] == bytes.fromhex(vector["packet"])[:size]


def test_levels_meet_the_pinned_ones(page):
    for vector in VECTORS["levels"]:
        levels = page.evaluate(
            """async ({ rate, seconds, sines }) => {
                const { measureLevels } = await import("/phone/static/coder/levels.js");
                const samples = new Float32Array(Math.round(rate * seconds));
                for (const [hertz, amplitude, start, end] of sines) {
                    for (let at = Math.round(start * rate); at < Math.round(end * rate); at++) {
                        samples[at] += amplitude * Math.sin((2 * Math.PI * hertz * at) / rate);
                    }
                }
                return measureLevels(samples, rate);
            }""",
            vector,
        )
        assert Levels(**levels) == pytest.approx(vector["laeq_lafmax_la90"], abs=0.05), vector["name"]


@pytest.mark.parametrize("rate", [22_050, 44_100, 48_000])
def test_the_tagger_hears_what_it_would_in_python(page, rate):
    time = np.arange(rate // 4) / rate
    samples = 0.1 + sum(0.2 * np.sin(2 * np.pi * hertz * time) for hertz in (100, 3_000, 7_000, 9_000))
    heard = page.evaluate(
        """async ([text, rate]) => {
            const { atTaggersRate } = await import("/phone/static/coder/tagger.js");
            return [...atTaggersRate(Float32Array.from(JSON.parse(text)), rate)];
        }""",
        [json.dumps(samples.tolist()), rate],
    )
    expected = centred(Waveform.from_samples(samples, rate), 16_000)
    assert heard[200:-200] == pytest.approx(expected[200:-200], abs=1e-3)


@pytest.mark.parametrize("count", [300, 8_192, 32_000])
def test_speech_is_sought_in_the_same_whitened_sound(page, count):
    samples = tone("Truck")[:count]
    script = """async (text) => {
        const { whitened } = await import("/phone/static/coder/tagger.js");
        return JSON.stringify([...whitened(Float32Array.from(JSON.parse(text)))]);
    }"""
    heard = json.loads(page.evaluate(script, json.dumps(samples.tolist())))
    np.testing.assert_allclose(heard, whitened(samples), atol=1e-4)


def test_a_clip_goes_as_sound_only_if_asked_and_free_of_speech(database, page, tagger, web_runtime):
    page.evaluate(CODER, links.make_link(database, "walk", "https://stapes.example.org").partition("#")[2])

    def coded(samples, takes_sound):
        script = """async ([text, sound]) =>
            [...await coder.encode(Float32Array.from(JSON.parse(text)), 24000, sound)]"""
        return bytes(page.evaluate(script, [json.dumps(samples.tolist()), takes_sound]))

    truck = tone("Truck", 4.5, 24_000)
    last_word = np.concatenate([truck[:-12_000], tone("Speech", 0.5, 24_000)])
    faint_word = truck + np.pad(tone("Speech", 0.75, 24_000, amplitude=0.06), 45_000)
    assert may_hold_speech(open_tagger(), Waveform.from_samples(last_word, 24_000))
    assert stapes.decode(coded(truck, True)).db.ndim == 2
    for samples, takes_sound in (truck, False), (last_word, True), (faint_word, True), (truck * 1e-5, False):
        made, expected = map(
            TagsCodec().decode, (coded(samples, takes_sound), stapes.encode(samples, 24_000, "tags"))
        )
        assert (made.classes[0], made.tagger, made.seconds) == (expected.classes[0], expected.tagger, 4.5)
        assert made.probabilities == pytest.approx(expected.probabilities)
        assert (made.laeq, made.lafmax, made.la90) == (expected.laeq, expected.lafmax, expected.la90)
