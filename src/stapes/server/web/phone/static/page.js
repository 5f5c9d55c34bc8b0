// The volunteer's page: microphone, coder, outbox and courier, joined up.

import { ClipList } from "./clip-list.js";
import { Coder } from "./coder/coder.js";
import { Courier, newKey, stamp } from "./courier.js";
import { TaggerFiles } from "./coder/download.js";
import { loadTap, Microphone } from "./microphone.js";
import { CAPACITY, Outbox } from "./outbox.js";
import { Place } from "./place.js";
import { ask } from "./server.js";
import * as view from "./view.js";

// Wherever it stands in the fragment: mail and chat programs add to links.
const [token, link] = location.hash.toLowerCase().match(/stp_([0-9a-f]{12})_[0-9a-f]{40}/) ?? [];
const outbox = new Outbox(link);
const SURVEY_PATIENCE_MS = 5000; // Then the page goes by what it remembers.
const MOST_IN_HAND = 3;

/** What this phone remembers of the link. */
const memory = {
  get: (name) => JSON.parse(localStorage.getItem(`stapes-${name}-${link}`)),
  set: (name, value) => localStorage.setItem(`stapes-${name}-${link}`, JSON.stringify(value)),
};
const list = new ClipList(memory);
let survey, files, coder, microphone, screenLock, connection;
let readiness = "loading"; // Or "unable", "retry", "download", "downloading" or "idle".
let inHand = 0;

const place = new Place(link, (news) => (news === "denied" ? agreeToPlace(false, news) : view.showPlace(true, news)));

const courier = new Courier(token, outbox, place, {
  unsettled: () => list.unsettled(),
  answered(clip, result) {
    list.settle(clip, result);
    if (result && result.state !== "pending") view.notice("naming", result.state === "unnamed" && "unnamed");
  },
  sent(clips, bytes) {
    const [clipsBefore, bytesBefore] = memory.get("sent") ?? [0, 0];
    memory.set("sent", [clipsBefore + clips, bytesBefore + bytes]);
    view.showSent(...memory.get("sent"));
    if (clips) countWaiting();
  },
  connection: noteConnection,
});

function noteConnection(state) {
  countWaiting();
  if (connection === "revoked" && state !== "online") return;
  const turned = (connection === "revoked") !== (state === "revoked");
  connection = state;
  view.notice("connection", state === "offline" && readiness !== "idle" ? "unreachable" : state);
  if (!turned) return;
  memory.set("revoked", state === "revoked");
  stop();
}

async function countWaiting() {
  const counts = await outbox.counts();
  view.showWaiting(counts, connection && connection !== "online", connection !== "revoked" && survey);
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
  if (inHand >= MOST_IN_HAND) return view.notice("recording", "slow");
  try {
    inHand++;
    clip.packet = await coder.encode(samples, rate, survey.sound);
  } catch {
    return view.notice("recording", "uncoded");
  } finally {
    inHand--;
  }
  if (place.withdrawnAt > began) clip.place = undefined; // It was withdrawn meanwhile.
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
  view.showPhase(connection === "revoked" ? "unable" : readiness, files?.download);
  closing?.close();
}

function become(state, why) {
  readiness = state;
  stop(why);
}

/** Why the page cannot work here, if it cannot. */
async function obstacle() {
  if (!isSecureContext) return "insecure";
  if (!token) return "linkless";
  const needed = [navigator.mediaDevices, navigator.locks, window.AudioWorkletNode, window.WebAssembly];
  if (!needed.every(Boolean) || !AbortSignal.timeout) return "old";
  try {
    view.showPlace(place.agreed);
    view.showSent(...(memory.get("sent") ?? [0, 0]));
    list.recall();
    survey = memory.get("survey");
    if (memory.get("revoked")) noteConnection("revoked");
    await showOutbox();
  } catch {
    return "storage";
  }
}

/** Load all that recording needs, so that Start never waits for the network. */
async function prepare() {
  become("loading");
  const loading = Promise.all([coder ?? Coder.start(), coder ?? loadTap()]).catch(() => []);
  try {
    survey = await (await ask("survey", token, { patience: survey ? SURVEY_PATIENCE_MS : undefined })).json();
    memory.set("survey", survey);
  } catch (error) {
    if (error.state === "revoked") noteConnection("revoked");
  }
  [coder] = await loading;
  if (survey) view.showSurvey(survey);
  countWaiting();
  if (connection === "revoked") return become("retry");
  if (!coder || !survey) return become("retry", "unloaded");
  if (!survey.tagger) return become("retry", "taggerless");
  files = new TaggerFiles(survey.tagger.files, token);
  await files.recall();
  await (files.download ? become("download") : loadTagger());
}

async function loadTagger() {
  become(files.download ? "downloading" : "loading");
  let contents;
  try {
    contents = await files.complete(view.showDownload);
  } catch {
    await prepare(); // The tagger may have been replaced, or the link revoked.
    return readiness === "download" && view.notice("recording", "unloaded");
  }
  if (!files.areKept) view.notice("copy", "unkept");
  try {
    await coder.load(survey.tagger, contents);
  } catch (error) {
    console.error(error);
    return become("unable", "tagger");
  }
  become("idle");
  if (connection) noteConnection(connection);
}

function listen() {
  const on = (id, type, act) => view.element(id).addEventListener(type, act);
  on("record", "click", () => (microphone ? stop : { idle: start, download: loadTagger, retry: prepare }[readiness])());
  on("place", "change", ({ target }) => agreeToPlace(target.checked));
  on("adopt", "click", () => outbox.adopt(survey.sound).then(showOutbox));
  for (const [id, own] of Object.entries({ discard: true, "discard-others": false })) {
    on(id, "click", () => confirm("Delete these clips for good?") && outbox.discard(own).then(showOutbox));
  }
  view.element("place").disabled = false;
  addEventListener("online", () => courier.wake());
  addEventListener("online", () => readiness === "retry" && prepare());
  addEventListener("offline", () => courier.wake());
  addEventListener("storage", () => view.showPlace(place.agreed));
  // Phones differ in what they do to a hidden page. Stopping is the same on all, and records nobody unawares.
  document.addEventListener("visibilitychange", () => (document.hidden ? microphone && stop("hidden") : courier.wake()));
}

addEventListener("hashchange", () => location.reload());
for (const each of document.querySelectorAll(".host")) each.textContent = location.host;
const found = await obstacle();
if (found) {
  become("unable", found);
} else {
  listen();
  const cached = navigator.serviceWorker?.register("offline.js") ?? Promise.reject();
  cached.catch(() => view.notice("copy", "uncached"));
  await prepare();
}
