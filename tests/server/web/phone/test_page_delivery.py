"""The volunteer's page, in a real Chromium, keeps its clips and places until they can be delivered."""

import time

import pytest
from playwright.sync_api import expect
from server.web.phone.page_actions import come_back, counts, press, record, says
from support.brokers import wait_until
from support.serving import rows, sounds
from support.taggers import RATE, tone

import stapes
from stapes.server.admin import manage
from stapes.server.db import schema
from stapes.server.scoring.scheduler import Scorer
from stapes.server.web.phone import links

UPPSALA = {"latitude": 59.858564, "longitude": 17.638927}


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
