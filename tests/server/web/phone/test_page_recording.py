"""The volunteer's page records in a real Chromium, whose microphone plays a real recording."""

import json
import time
from base64 import b64decode

import numpy as np
from playwright.sync_api import expect
from server.web.phone.page_actions import come_back, counts, hear, press, record, says
from server.web.phone.witness import nearest_mean_classifier
from support.brokers import HOST, wait_until
from support.serving import rows
from support.taggers import write_tagger

import stapes
from stapes.archive import Archive
from stapes.codecs.tags import TagsCodec
from stapes.server.admin import actions
from stapes.server.db import schema
from stapes.server.scoring.scheduler import Scorer
from stapes.server.web.phone import links, tagger_files


def test_a_phone_downloads_the_tagger_when_told_its_size_and_sends_only_tags(database, site, bells):
    page = site.visit(ready=False)
    size = sum(len(file.packed) for file in rows(database, schema.phone_files))
    says(page, f"Download {size / 1e6:.1f} MB")
    says(page, "No sound and no words leave it")
    expect(page.get_by_role("heading", name="walk")).to_be_visible()
    assert downloads(site) == 0
    press(page, "Download")
    press(page, "Start recording")
    wait_until(lambda: rows(database, schema.clips), "a clip")
    press(page, "Stop")
    counts(page, "waiting", 0)
    Scorer(database).drain()
    come_back(page)
    expect(page.locator("#clips li").last).to_contain_text("dBFS(A)")

    packets = [b64decode(clip["packet"]) for clip in site.wire.clips]
    heard, *_ = (TagsCodec().decode(packet) for packet in packets)
    played = stapes.decode(stapes.encode(*bells, "tags"))
    assert max(map(len, packets)) <= 32 and heard.seconds == 5 and abs(heard.laeq - played.laeq) < 1

    shown = page.locator("#clips li").last.inner_text()
    page.reload()
    expect(page.get_by_role("button", name="Start recording")).to_be_enabled()
    assert page.locator("#clips li").last.inner_text() == shown and downloads(site) == 4
    assert page.locator("#clips-sent").inner_text() != "0"


def downloads(site):
    return sum(b"/tagger/" in request.address for request in site.wire.requests)


def test_on_a_link_for_sound_bells_are_named_and_only_their_packets_leave(
    database, site, bells, recordings, tmp_path
):
    nearest_mean_classifier(recordings / "esc50").save(tmp_path / "model")
    actions.attach(database, Archive.load(tmp_path / "model"), "model")
    deaf = write_tagger(
        tmp_path / "tagger", [500, 7_900, 2_000, 3_000, 4_000]
    )  # It hears no speech in bells.
    site.link = links.make_link(database, "walk", site.url, sound=True, tagger=str(deaf))
    page = site.visit()
    says(page, "have chosen to collect sound")
    expect(page.get_by_text("No sound and no words")).to_be_hidden()
    began = time.time()
    press(page, "Start recording")
    says(page, "Echo cancellation, noise suppression and gain control are off.")
    wait_until(lambda: rows(database, schema.clips), "a clip")
    press(page, "Stop")
    assert page.evaluate("track.readyState") == "ended"
    Scorer(database).drain()
    come_back(page)
    expect(page.locator("#clips li").last).to_contain_text("church bells")

    clip = rows(database, schema.clips)[0]
    assert (clip.label, clip.codec, clip.seconds, clip.latitude) == ("church_bells", "mel", 5, None)
    assert began - 1 < clip.time < time.time() - 5 and 200 < clip.bytes <= 250
    # The recording loops, so its spectrum is the same wherever a clip begins. No filter has touched it.
    heard, played = (
        10 * np.log10(np.mean(10 ** (stapes.decode(packet).db / 10), axis=1))
        for packet in (clip.packet, stapes.encode(*bells, "mel:400"))
    )
    assert abs(clip.level - 10 * np.log10(np.mean(bells[0] ** 2))) < 1.5
    assert np.median(abs(heard - played)) < 2

    counts(page, "waiting", 0)
    shown = page.locator("#bytes-sent").inner_text
    wait_until(
        lambda: shown() == f"{sum(len(each.body) for each in site.wire.requests):,}", "the count of bytes"
    )
    stored = {clip.packet for clip in rows(database, schema.clips)}
    assert {b64decode(clip["packet"]) for clip in site.wire.clips} == stored
    assert {name for clip in site.wire.clips for name in clip} == {"sequence", "start", "age", "packet"}
    for request in site.wire.requests:
        assert not request.body or set(json.loads(request.body)) == {"version", "key", "clips", "asking"}
        request.headers.pop(b"authorization", None)
        assert b"stp_" not in b"".join([request.address, request.body, *request.headers.values()])


def test_a_page_without_a_service_worker_starts_offline(site):
    page = site.visit("delete Navigator.prototype.serviceWorker;")
    says(page, "will not open without a connection")
    page.context.set_offline(True)
    site.wire.is_down = True
    record(page)
    counts(page, "waiting", 1)


def test_a_page_without_its_tagger_says_why_and_does_not_record(database, site):
    page = site.visit(ready=False)
    says(page, "needs the sound recogniser")
    site.wire.is_down = True
    press(page, "Download")
    says(page, "could not be loaded")
    site.wire.is_down = False
    with database.write() as connection:
        connection.execute(schema.phone_files.delete())
    press(page, "Download")
    says(page, "no sound recogniser yet")
    tagger_files.install(database)
    press(page, "Try again")
    press(page, "Download")
    expect(page.get_by_role("button", name="Start recording")).to_be_enabled()


def test_an_interruption_drops_the_clip_and_a_hidden_page_or_lost_microphone_stops(database, site):
    page = site.visit("window.deviceRate = 8000;")
    press(page, "Start recording")
    hear(page)
    assert page.evaluate("audio.sampleRate") == 48_000
    page.evaluate("audio.resume = async () => {}; audio.suspend()")
    says(page, "Paused")
    page.evaluate("delete audio.resume; audio.resume()")
    expect(page.locator("#phase")).to_have_text("Recording")
    page.evaluate("track.stop(); track.dispatchEvent(new Event('ended'))")
    says(page, "unplugged")
    assert all(
        clip.seconds == 5 for clip in rows(database, schema.clips)
    )  # A slow machine may have got that far.

    press(page, "Start recording")
    expect(page.locator("#phase")).to_have_text("Recording")
    page.evaluate("Object.defineProperty(document, 'hidden', { value: true }); 0")
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
    says(page, "the screen was locked")
    assert page.evaluate("track.readyState") == "ended"


def test_no_clip_spans_a_gap_that_the_browser_does_not_announce(site):
    clips = site.visit().evaluate("""async () => {
        const { Cutter } = await import("/phone/static/cutter.js");
        return [{}, { before: 700 }, { within: 700 }, { broken: true }, { before: -9000 }].map((gap) => {
            const clips = [];
            const cutter = new Cutter(10, (samples) => clips.push([samples[0], samples.at(-1)]));
            for (let at = 0, now = 0; at < 85; at++) {
                const { before = 0, within = 0, broken } = at === 30 ? gap : {};
                cutter.add({ samples: [at], began: (now += before), ended: (now += 100 + within), broken });
            }
            cutter.finish();
            return clips;
        });
    }""")
    assert clips == [[[0, 49], [50, 84]], [[31, 80]], [[31, 80]], [[30, 79]], [[31, 80]]]


def test_the_page_says_what_stands_in_its_way(site):
    page = site.visit(permissions=["notifications"])
    press(page, "Start recording")
    says(page, "The microphone is blocked")
    page.get_by_label("Send my location").click()
    says(page, "blocks location")
    expect(page.get_by_label("Send my location")).not_to_be_checked()
    page.goto(site.link[:-1])
    says(page, "not complete")

    says(
        site.visit(url=site.url.replace(HOST, "plain.test"), permissions=[], ready=False),
        "needs a secure address",
    )

    page = site.visit("MediaStreamTrack.prototype.getSettings = () => ({ autoGainControl: true });")
    press(page, "Start recording")
    says(page, "keeps gain control on")
