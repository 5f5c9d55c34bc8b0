// The latest clips, and what the server made of each. The list outlives a reload.

import { holdsSound } from "./coder/tags.js";
import { counted, element, write } from "./view.js";

const SHOWN = 20;
const STATES = {
  waiting: "Waiting to be sent",
  pending: "Sent, being named…",
  unnamed: "Stored, not named",
  unknown: "Not a sound it knows",
  silent: "Silence",
  missing: "Not stored",
};

function whenText(time) {
  const date = new Date(time);
  const isToday = date.toDateString() === new Date().toDateString();
  return isToday ? date.toLocaleTimeString() : date.toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
}

export class ClipList {
  #rows = [];

  constructor(memory) {
    this.memory = memory;
  }

  recall() {
    for (const { clip, result } of this.memory.get("clips") ?? []) this.#insert(clip, result);
  }

  unsettled() {
    return this.#rows.filter(({ result }) => ["waiting", "pending"].includes(result.state)).map(({ clip }) => clip);
  }

  /** Neither its packet nor its place is remembered. */
  add({ id, key, sequence, time, packet, place }) {
    if (this.#rows.some((row) => row.clip.id === id)) return;
    const clip = { id, key, sequence, time, bytes: packet.length, sound: holdsSound(packet), placed: Boolean(place) };
    this.#insert(clip, { state: "waiting" });
  }

  /** Show these in place of the clips that were waiting. */
  replaceWaiting(clips) {
    for (const { result, item } of this.#rows) if (result.state === "waiting") item.remove();
    this.#rows = this.#rows.filter(({ result }) => result.state !== "waiting");
    clips.slice(-SHOWN).forEach((clip) => this.add(clip));
  }

  settle({ id }, result = { state: "missing" }) {
    const row = this.#rows.find(({ clip }) => clip.id === id);
    if (!row) return;
    row.result = result;
    const name = show(row);
    if (result.label) write(element("latest"), `Heard: ${name}`);
    const sent = this.#rows.filter((each) => each.result.state !== "waiting");
    this.memory.set("clips", sent.map(({ clip, result }) => ({ clip, result })));
  }

  #insert(clip, result) {
    const row = { clip, result, item: element("row").content.firstElementChild.cloneNode(true) };
    show(row);
    element("clips").prepend(row.item);
    this.#rows.push(row);
    if (this.#rows.length > SHOWN) this.#rows.shift().item.remove();
  }
}

function show({ clip, result: { state, label, probability, laeq, calibrated }, item }) {
  const name = label?.replaceAll("_", " ") ?? STATES[state] ?? STATES.unnamed;
  const facts = [
    label && `${Math.round(100 * probability)}% likely`,
    laeq !== undefined && `${Math.round(laeq)} ${calibrated ? "dB(A)" : "dBFS(A)"}`.replace("-", "−"),
    counted(clip.bytes, "byte") + (clip.sound ? " of sound" : ""),
    clip.placed && "with location",
  ];
  item.dataset.state = state;
  write(item.querySelector("time"), whenText(clip.time));
  write(item.querySelector("strong"), name);
  write(item.querySelector("small"), facts.filter(Boolean).join(" · "));
  return name;
}
