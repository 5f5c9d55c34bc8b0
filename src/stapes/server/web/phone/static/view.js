// All that the page says. Text from outside is only ever set as text.

const SHOWN = 20;
const QUIETEST_DB = -80;

const NOTICES = {
  insecure: "This page needs a secure address, one that begins with https://, to use the microphone. Ask the organiser for such a link.",
  old: "This browser cannot record here. Open the link in a recent Chrome, Firefox or Safari, not inside another app.",
  linkless: "This link is not complete. Scan the QR code again, or open the whole link that you were sent.",
  storage: "This browser does not let the page keep clips. Allow this site to store data, or free some space, and reload.",
  encoder: "Part of the page could not be loaded. Check your connection and reload.",
  revoked: "This link no longer works. Ask the organiser for a new one. Clips that wait here can be sent with it.",
  offline: "No connection. You can keep recording: clips wait on this phone, and go when this page is open and online.",
  busy: "The server is busy. Your clips wait on this phone, and will go soon.",
  failing: "The server is not taking clips just now. They wait on this phone, and the page keeps trying.",
  NotAllowedError: "The microphone is blocked. Allow it for this site in your browser’s settings, then start again.",
  NotFoundError: "No microphone was found. Connect one, then start again.",
  microphone: "The microphone could not be started. Another app may be using it.",
  lost: "The microphone was unplugged or switched off, so recording stopped.",
  hidden: "Recording stopped because the screen was locked or you left the page.",
  full: "This phone holds as many waiting clips as it can. Go online to send them, then start again.",
  mute: "The microphone gives no sound at all, so nothing is sent. Is it muted?",
  uncoded: "A clip could not be coded, and was left out.",
  unnamed: "The server keeps your clips, but cannot name sounds yet. They can be named later.",
  uncached: "This page will not open without a connection. While it stays open, it still records offline.",
};
const PLACE_NOTES = {
  off: "Off. No location is sent.",
  on: "On, to about 10 metres. Turning it off also takes it from clips that still wait.",
  vague: "Your location is too rough to use, so clips go without it. Try allowing precise location.",
  missing: "Your location cannot be found just now, so clips go without it.",
  denied: "Off. Your browser blocks location for this site.",
};
const PHASES = {
  unable: ["Not recording", "Start recording"],
  idle: ["Not recording", "Start recording"],
  starting: ["Waiting for the microphone…", "Cancel"],
  recording: ["Recording", "Stop"],
  paused: ["Paused by the phone. If it stays so, stop and start again.", "Stop"],
};
const STATES = {
  waiting: "Waiting to be sent",
  pending: "Sent, being named…",
  unnamed: "Stored, not named",
  unknown: "Not a sound it knows",
  silent: "Silence",
  missing: "Not stored",
};

export const element = (id) => document.getElementById(id);
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const listed = (names) => new Intl.ListFormat("en-GB").format(names);

// Setting the same words again would have a screen reader repeat them.
function write(target, text) {
  if (target.textContent !== text) target.textContent = text;
}

/** Show one notice on a topic, or none. */
export function notice(topic, name) {
  write(element(`${topic}-notice`), NOTICES[name] ?? "");
}

export function showPhase(phase) {
  document.body.dataset.phase = phase;
  write(element("phase"), PHASES[phase][0]);
  write(element("record"), PHASES[phase][1]);
  element("record").disabled = phase === "unable";
  element("level").value = element("progress").value = 0;
}

export function showBlock(samples, progress) {
  const power = samples.reduce((sum, sample) => sum + sample * sample, 0) / samples.length;
  element("level").value = Math.max(0, 1 - (10 * Math.log10(power)) / QUIETEST_DB);
  element("progress").value = progress;
}

export function showFilters({ on, untold }) {
  let text = "Echo cancellation, noise suppression and gain control are off.";
  if (untold.length) text = `This browser does not say whether it turned off ${listed(untold)}.`;
  if (on.length) text = `This browser keeps ${listed(on)} on, so names and loudness may be wrong.`;
  write(element("filters"), text);
  element("filters").classList.toggle("notice", on.length > 0);
}

export function showPlace(agreed, news) {
  element("place").checked = agreed;
  write(element("place-note"), PLACE_NOTES[news] ?? PLACE_NOTES[agreed ? "on" : "off"]);
}

export function showSent(clips, bytes) {
  write(element("clips-sent"), clips.toLocaleString("en"));
  write(element("bytes-sent"), bytes.toLocaleString("en"));
}

export function showWaiting({ own, others }, stuck) {
  write(element("waiting"), own.toLocaleString("en"));
  element("discard").hidden = !own || !stuck;
  element("others").hidden = !others;
  write(element("others-count"), counted(others, "clip"));
}

/** The latest clips, and what the server made of each. */
export class ClipList {
  #rows = [];

  unsettled() {
    return this.#rows.filter(({ state }) => state === "waiting" || state === "pending").map(({ clip }) => clip);
  }

  add(clip) {
    if (this.#rows.some((row) => row.clip.id === clip.id)) return;
    const item = element("row").content.firstElementChild.cloneNode(true);
    item.querySelector("time").textContent = new Date(clip.time).toLocaleTimeString();
    element("clips").prepend(item);
    this.#rows.push({ clip, item });
    this.settle(clip, { state: "waiting" });
    if (this.#rows.length > SHOWN) this.#rows.shift().item.remove();
  }

  /** Show these in place of the clips that were waiting. */
  replaceWaiting(clips) {
    for (const { state, item } of this.#rows) if (state === "waiting") item.remove();
    this.#rows = this.#rows.filter(({ state }) => state !== "waiting");
    clips.slice(-SHOWN).forEach((clip) => this.add(clip));
  }

  settle(clip, { state, label, probability } = { state: "missing" }) {
    const row = this.#rows.find((each) => each.clip.id === clip.id);
    if (!row) return;
    row.state = row.item.dataset.state = state;
    const name = label?.replaceAll("_", " ") ?? STATES[state] ?? STATES.unnamed;
    const facts = [counted(clip.packet.length, "byte")];
    if (label) facts.unshift(`${Math.round(100 * probability)}% likely`);
    if (clip.place) facts.push("with location");
    write(row.item.querySelector("strong"), name);
    write(row.item.querySelector("small"), facts.join(" · "));
    if (label) write(element("latest"), `Heard: ${name}`);
  }
}
