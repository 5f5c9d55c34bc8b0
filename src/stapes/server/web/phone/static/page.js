// The volunteer's page: microphone, encoder, outbox and courier, joined up.

import { Courier, newKey, stamp } from "./courier.js";
import { loadEncoder } from "./encoder.js";
import { Microphone } from "./microphone.js";
import { CAPACITY, Outbox } from "./outbox.js";
import { Place } from "./place.js";
import * as view from "./view.js";

// Wherever it stands in the fragment: mail and chat programs add to links.
const [token, link] = location.hash.toLowerCase().match(/stp_([0-9a-f]{12})_[0-9a-f]{40}/) ?? [];
const outbox = new Outbox(link);
const list = new view.ClipList();
const total = { clips: 0, bytes: 0 };
let encode, microphone, screenLock, connection;

const place = new Place(link, (news) => (news === "denied" ? agreeToPlace(false, news) : view.showPlace(true, news)));

const courier = new Courier(token, outbox, place, {
  unsettled: () => list.unsettled(),
  answered(clip, result) {
    list.settle(clip, result);
    if (result && result.state !== "pending") view.notice("naming", result.state === "unnamed" && "unnamed");
  },
  sent(clips, bytes) {
    view.showSent((total.clips += clips), (total.bytes += bytes));
    if (clips) countWaiting();
  },
  connection(state) {
    if (connection === "revoked" && state !== "online") return;
    const turned = (connection === "revoked") !== (state === "revoked");
    connection = state;
    view.notice("connection", state);
    if (turned && encode) stop();
    countWaiting();
  },
});

async function countWaiting() {
  const counts = await outbox.counts();
  view.showWaiting(counts, connection && connection !== "online");
  if (microphone && counts.own + counts.others >= CAPACITY) stop("full");
}

async function showOutbox() {
  list.replaceWaiting(await outbox.own());
  await countWaiting();
  courier.wake();
}

async function agreeToPlace(yes, news) {
  place.agreed = yes;
  view.showPlace(yes, news);
  if (yes) return place.ask();
  await outbox.forgetPlaces();
  await showOutbox();
}

async function keep(run, samples, rate, began) {
  const sequence = run.clips++;
  if (samples.every((sample) => sample === 0)) return view.notice("recording", "mute");
  const start = Math.max(0, Math.round(began - run.began) / 1000);
  const clip = { key: run.key, sequence, start, ...stamp(began), place: place.since(began) };
  try {
    clip.packet = encode(samples, rate);
  } catch {
    return view.notice("recording", "uncoded");
  }
  if (microphone) view.notice("recording");
  try {
    clip.id = await outbox.add(clip);
  } catch {
    return stop("storage");
  }
  list.add(clip);
  countWaiting();
  courier.wake();
}

async function start() {
  // A key for each recording, so that nothing in the clips ties one outing to the next.
  const run = { key: newKey(), clips: 0, began: performance.now() };
  const opening = (microphone = new Microphone({
    clip: (...clip) => keep(run, ...clip),
    beginning: () => place.ask(),
    block: view.showBlock,
    paused: (paused) => view.showPhase(paused ? "paused" : "recording"),
    lost: () => stop("lost"),
  }));
  view.notice("recording");
  view.showPhase("starting");
  // Without it, as in a battery saver, the screen locks and the recording stops.
  screenLock = navigator.wakeLock?.request("screen").catch(() => {});
  try {
    const filters = await opening.open();
    if (filters) view.showFilters(filters);
  } catch (error) {
    if (!opening.closed) stop(["NotAllowedError", "NotFoundError"].includes(error.name) ? error.name : "microphone");
  }
  await countWaiting();
}

function stop(why) {
  const closing = microphone;
  microphone = null;
  screenLock?.then((lock) => lock?.release());
  view.notice("recording", why);
  view.showPhase(connection === "revoked" ? "unable" : "idle");
  closing?.close();
}

/** Why the page cannot work here, if it cannot. */
async function prepare() {
  if (!isSecureContext) return "insecure";
  if (!token) return "linkless";
  const needed = [navigator.mediaDevices, navigator.locks, window.AudioWorkletNode, window.WebAssembly];
  if (!needed.every(Boolean) || !AbortSignal.timeout) return "old";
  try {
    view.showPlace(place.agreed);
    await showOutbox();
  } catch {
    return "storage";
  }
  try {
    encode = await loadEncoder();
  } catch {
    return "encoder";
  }
}

function listen() {
  const on = (id, type, act) => view.element(id).addEventListener(type, act);
  on("record", "click", () => (microphone ? stop() : start()));
  on("place", "change", ({ target }) => agreeToPlace(target.checked));
  on("adopt", "click", () => outbox.adopt().then(showOutbox));
  for (const [id, own] of Object.entries({ discard: true, "discard-others": false })) {
    on(id, "click", () => confirm("Delete these clips for good?") && outbox.discard(own).then(showOutbox));
  }
  view.element("place").disabled = false;
  addEventListener("online", () => courier.wake());
  addEventListener("offline", () => courier.wake());
  addEventListener("storage", () => view.showPlace(place.agreed));
  // Phones differ in what they do to a hidden page. Stopping is the same on all, and records nobody unawares.
  document.addEventListener("visibilitychange", () => (document.hidden ? microphone && stop("hidden") : courier.wake()));
}

addEventListener("hashchange", () => location.reload());
view.element("host").textContent = location.host;
const obstacle = await prepare();
view.notice("recording", obstacle);
if (obstacle) {
  view.showPhase("unable");
} else {
  listen();
  stop();
  try {
    await navigator.serviceWorker.register("offline.js");
  } catch {
    view.notice("copy", "uncached");
  }
}
