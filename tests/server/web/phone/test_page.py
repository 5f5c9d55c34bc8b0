"""The volunteer's page in a real Chromium, whose microphone plays a real recording."""

import json
import time
from base64 import b64decode
from contextlib import ExitStack
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
from playwright.sync_api import expect
from server.web.phone.witness import BELLS, Wire, nearest_mean_classifier
from support.brokers import HOST, wait_until
from support.browsers import PHONE, chromium, scrolls_sideways, serving, visiting
from support.serving import rows, sounds
from support.taggers import RATE, tone, write_tagger

import stapes
from stapes.archive import Archive
from stapes.codecs.tags import TagsCodec
from stapes.server.admin import actions, manage
from stapes.server.db import schema
from stapes.server.scoring.scheduler import Scorer
from stapes.server.web.app import create_app
from stapes.server.web.phone import links, tagger_files

STOCKHOLM = {"latitude": 59.329323, "longitude": 18.068581}
UPPSALA = {"latitude": 59.858564, "longitude": 17.638927}
# Keeps what the page gets from the browser, so that a test can do to it what a phone would.
SPY = """
    const open = navigator.mediaDevices?.getUserMedia.bind(navigator.mediaDevices);
    if (open) navigator.mediaDevices.getUserMedia = async (wanted) => {
        const stream = await open(wanted);
        [window.track] = stream.getAudioTracks();
        return stream;
    };
    window.AudioContext = class extends AudioContext {
        constructor(options = { sampleRate: window.deviceRate }) { super(options); window.audio = this; }
    };
"""


@pytest.fixture(scope="module")
def bells(recordings):
    return soundfile.read(recordings / "esc50" / "audio" / BELLS)


@pytest.fixture(scope="module")
def browser(bells, tmp_path_factory):
    microphone = tmp_path_factory.mktemp("microphone") / "bells.wav"
    soundfile.write(microphone, *bells)
    with chromium(
        "--use-fake-device-for-media-stream",
        f"--use-file-for-fake-audio-capture={microphone}",
        f"--host-resolver-rules=MAP plain.test {HOST}",
    ) as opened:
        yield opened


@pytest.fixture
def site(database, browser, impatient, tagger, web_runtime):
    wire = Wire(create_app(database))
    with serving(wire) as url, ExitStack() as stack:

        def visit(script="", url=url, permissions=("microphone", "geolocation"), ready=True, **options):
            options |= {"permissions": permissions, "geolocation": STOCKHOLM}
            page = stack.enter_context(visiting(browser, url, PHONE, **options))
            page.add_init_script(SPY + script)
            page.goto(f"/phone/#{site.link.partition('#')[2]}")
            if ready:
                press(page, "Download")
                expect(page.get_by_role("button", name="Start recording")).to_be_enabled()
            return page

        site = SimpleNamespace(url=url, link=links.make_link(database, "walk", url), wire=wire, visit=visit)
        yield site


def press(page, name):
    page.get_by_role("button", name=name).click()


def hear(page, share=0.25):
    """Wait until the present clip is this far along."""
    page.locator("#progress").evaluate(
        "async (bar, share) => { while (bar.value < share) await new Promise((go) => setTimeout(go, 50)) }",
        share,
    )


def record(page):
    """One short clip. On a busy machine, a real gap may cost the first try."""
    before = page.locator("#clips li").count()
    press(page, "Start recording")
    page.evaluate("""async () => {
        const bar = document.getElementById("progress");
        while (bar.value < 0.22) await new Promise((go) => setTimeout(go, 50));
        document.getElementById("record").click();
    }""")
    expect(page.locator("#clips li")).to_have_count(before + 1)


def says(page, text):
    expect(page.get_by_text(text)).to_be_visible()
    assert not scrolls_sideways(page)


def counts(page, name, number):
    expect(page.locator(f"#{name}")).to_have_text(f"{number:,}")


def come_back(page):
    page.evaluate("dispatchEvent(new Event('online'))")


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


def test_clips_outlive_a_reload_offline_and_a_lost_reply_and_a_wrong_clock(database, site):
    page = site.visit("const now = Date.now; Date.now = () => now() - 400 * 86_400_000;")
    page.evaluate("navigator.serviceWorker.ready.then(() => null)")
    page.context.set_offline(True)
    site.wire.is_down = True  # Chromium's emulation lets requests through while a page loads.
    page.reload()
    began = time.time()
    record(page)
    ended = time.time()
    page.reload()
    counts(page, "waiting", 1)
    expect(page.locator("#connection-notice")).not_to_be_empty()

    site.wire.is_down, site.wire.loses_replies = False, True
    page.context.set_offline(False)
    come_back(page)
    wait_until(lambda: rows(database, schema.clips), "the clip")
    says(page, "The server is not taking clips")
    counts(page, "waiting", 1)
    site.wire.loses_replies = False
    Scorer(database).drain()
    come_back(page)
    says(page, "dBFS(A)")
    counts(page, "waiting", 0)
    [clip] = rows(database, schema.clips)
    assert len(site.wire.clips) > 1 and began - 1 < clip.time < ended + 30


def test_a_place_goes_only_by_agreement_and_is_that_of_the_clips_time(database, site):
    page = site.visit()
    agreement = page.get_by_label("Send my location")
    agreement.check()
    page.context.set_offline(True)
    record(page)
    says(page, "with location")
    says(page, "No connection")
    page.context.set_geolocation(UPPSALA)
    page.context.set_offline(False)
    counts(page, "clips-sent", 1)

    page.context.set_offline(True)
    record(page)
    expect(page.locator("#clips li").first).to_contain_text("with location")
    agreement.uncheck()
    expect(page.locator("#clips li").first).not_to_contain_text("with location")
    agreement.check()  # That does not bring it back.
    page.context.set_offline(False)
    counts(page, "clips-sent", 2)
    places = [(clip.latitude, clip.longitude) for clip in rows(database, schema.clips)]
    assert places == [(59.3293, 18.0686), (None, None)]

    page.context.set_geolocation({**UPPSALA, "accuracy": 3_000})
    agreement.uncheck()
    agreement.check()
    says(page, "too rough")


def test_a_place_that_is_taken_back_after_a_lost_reply_leaves_the_server(database, site):
    page = site.visit()
    page.get_by_label("Send my location").check()
    site.wire.loses_replies = True
    record(page)
    wait_until(lambda: [clip for clip in rows(database, schema.clips) if clip.latitude], "the place")
    site.wire.is_down, site.wire.loses_replies = True, False
    page.get_by_label("Send my location").uncheck()
    says(page, "may still hold a location")
    links.revoke_links(database, "walk")
    site.wire.is_down = False
    come_back(page)
    expect(page.get_by_text("may still hold a location")).to_be_hidden()
    assert [clip.latitude for clip in rows(database, schema.clips)] == [None]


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


def test_sound_that_waits_from_the_released_page_is_kept_until_both_sides_choose_to_send_it(database, site):
    token = manage.add_sensor(database, "old walk", "phone")[1]
    packet = sounds(None, 1, codec="mel:400")[0]
    site.link = "#"
    page = site.visit(ready=False)
    page.evaluate(
        """async ([link, packet]) => {
            const opening = indexedDB.open("stapes-phone", 1);
            opening.onupgradeneeded = () => {
                const numbered = { keyPath: "id", autoIncrement: true };
                const store = opening.result.createObjectStore("clips", numbered);
                store.createIndex("link", "link");
                const time = Date.now() - 86_400_000;
                packet = new Uint8Array(packet);
                store.add({ link, key: "a".repeat(32), sequence: 0, start: 0, time, packet });
            };
            await new Promise((go) => (opening.onsuccess = go));
            opening.result.close();
            await (await caches.open("stapes-phone-released")).put("static/page.js", new Response(""));
        }""",
        [token[4:16], list(packet)],
    )
    page.goto(f"/phone/#{token}")
    page.wait_for_url(f"**/phone/?*#{token}")  # The new service worker reloads pages of the old one.
    says(page, "since this link takes no sound")
    says(page, "needs the sound recogniser")
    expect(page.get_by_role("button", name="Send them")).to_be_hidden()
    page.goto(links.make_link(database, "old walk", site.url, sound=True))
    says(page, "never checked for speech")
    assert site.wire.clips == []
    press(page, "Send them")
    counts(page, "clips-sent", 1)
    [clip] = rows(database, schema.clips)
    assert clip.packet == packet and clip.time == pytest.approx(time.time() - 86_400, abs=300)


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


def test_a_revoked_link_stops_the_page_and_a_new_one_takes_the_clips_when_asked(database, site):
    page = site.visit()
    wait_until(lambda: any(request.body for request in site.wire.requests), "the page's greeting")
    page.context.set_offline(True)
    record(page)
    links.revoke_links(database, "walk")
    page.context.set_offline(False)
    says(page, "no longer works")
    expect(page.get_by_role("button", name="Start recording")).to_be_disabled()
    page.evaluate("navigator.serviceWorker.ready.then(() => null)")
    site.wire.is_down = True
    page.reload()
    says(page, "no longer works")
    counts(page, "waiting", 1)
    expect(page.get_by_role("button", name="Start recording")).to_be_disabled()
    site.wire.is_down = False

    page.goto(links.make_link(database, "walk", site.url) + ").")
    says(page, "1 clip from another link")
    assert rows(database, schema.clips) == []
    press(page, "Send them with this link")
    counts(page, "clips-sent", 1)
    assert len(rows(database, schema.clips)) == 1


def test_two_tabs_send_a_long_backlog_once(database, site):
    page = site.visit()
    page.evaluate(
        """async ([link, packet]) => {
            const { Outbox } = await import("/phone/static/outbox.js");
            await navigator.locks.request("stapes-phone", async () => {
                for (let at = 0; at < 60; at++) {
                    const clip = { key: (at < 55 ? "a" : "b").repeat(32), sequence: at % 55, start: 0 };
                    await new Outbox(link).add({ ...clip, packet, time: Date.now() });
                }
            });
        }""",
        [site.link[-53:-41], list(stapes.encode(tone("Dog"), RATE, "tags"))],
    )
    other = page.context.new_page()
    other.goto(site.link)
    come_back(page)
    wait_until(lambda: len(rows(database, schema.clips)) == 60, "the backlog")
    for tab in page, other:
        expect(tab.get_by_role("button", name="Start recording")).to_be_enabled()
        counts(tab, "waiting", 0)
        expect(tab.get_by_text("Waiting to be sent")).to_have_count(0)
    assert len(site.wire.clips) == 60


def test_a_full_outbox_stops_the_recording_and_loses_nothing(site):
    page = site.visit()
    expect(page.get_by_role("button", name="Start recording")).to_be_enabled()
    page.context.set_offline(True)
    page.evaluate(
        """async (link) => {
        const { CAPACITY } = await import("/phone/static/outbox.js");
        const opening = indexedDB.open("stapes-phone");
        await new Promise((go) => (opening.onsuccess = go));
        const adding = opening.result.transaction("clips", "readwrite");
        for (let at = 0; at < CAPACITY; at++) adding.objectStore("clips").add({ link, packet: [], time: 0 });
        await new Promise((go) => (adding.oncomplete = go));
    }""",
        site.link[-53:-41],
    )
    press(page, "Start recording")
    says(page, "as many waiting clips as it can")
    counts(page, "waiting", 5_000)
    page.once("dialog", lambda question: question.accept())
    press(page, "Delete the waiting clips")
    counts(page, "waiting", 0)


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
