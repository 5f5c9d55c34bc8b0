// Sends what waits, and fetches its labels. A clip leaves the outbox only when the server has counted it,
// and the server stores a clip once however often it comes.

import { ask, Trouble } from "./server.js";

const BATCH = 50;
const FIRST_PAUSE_MS = 6000; // Longer than a clip, so that questions ride along with the next one.
const LONGEST_PAUSE_MS = 60000;

export const newKey = () =>
  Array.from(crypto.getRandomValues(new Uint8Array(16)), (byte) => byte.toString(16).padStart(2, "0")).join("");

const THIS_PAGE = newKey();

/** When a clip began, by both of the phone's clocks. */
export const stamp = (began) => ({ time: Date.now() - (performance.now() - began), began, page: THIS_PAGE });

// The wall clock may be set back, and the page's own stops while the phone sleeps: both only make a clip younger.
function ageOf(clip) {
  const ms = Math.max(Date.now() - clip.time, clip.page === THIS_PAGE ? performance.now() - clip.began : -Infinity);
  return Math.round(ms) / 1000;
}

export class Courier {
  #running = false;
  #wanted = false;
  #inTouch = false;
  #pause = FIRST_PAUSE_MS;
  #timer;

  /** `listener` has `unsettled()`, `answered(clip, result)`, `sent(clips, bytes)` and `connection(state)`. */
  constructor(token, outbox, place, listener) {
    Object.assign(this, { token, outbox, place, listener });
  }

  async wake() {
    this.#wanted = true;
    if (this.#running) return;
    this.#running = true;
    clearTimeout(this.#timer);
    let again;
    try {
      while (this.#wanted) {
        this.#wanted = false;
        await navigator.locks.request("stapes-phone", () => this.#round()); // One tab at a time.
      }
      this.listener.connection("online");
      again = this.listener.unsettled().length > 0;
    } catch (error) {
      this.#inTouch = false;
      this.listener.connection(error.state ?? "failing");
      again = error.state !== "revoked";
    }
    this.#running = false;
    if (this.#wanted) return this.wake(); // Asked for during a round that failed.
    if (!again) return;
    this.#timer = setTimeout(() => this.wake(), this.#pause * (1 + Math.random() / 4));
    this.#pause = Math.min(2 * this.#pause, LONGEST_PAUSE_MS);
  }

  async #round() {
    const asked = new Set();
    for (;;) {
      await this.#withdraw();
      // In this order: a clip that is unsettled and then not in the outbox has left the phone.
      const unsettled = this.listener.unsettled().filter((clip) => !asked.has(clip.id));
      const waiting = await this.outbox.own(BATCH);
      const key = (waiting[0] ?? unsettled[0])?.key;
      if (!key) break;
      const clips = waiting.filter((clip) => clip.key === key);
      const asking = unsettled.filter((clip) => clip.key === key && clip.id < (clips[0]?.id ?? Infinity));
      const results = await this.#exchange(key, clips, asking);
      await this.outbox.remove(clips);
      for (const clip of [...asking, ...clips]) {
        asked.add(clip.id);
        this.listener.answered(clip, results.find(({ sequence }) => sequence === clip.sequence));
      }
      if (!clips.length) continue;
      this.#pause = FIRST_PAUSE_MS;
      this.listener.sent(clips.length, 0);
    }
    // An empty message shows a dead link or connection before anyone records.
    if (!this.#inTouch || !navigator.onLine) await this.#exchange(newKey(), [], []);
  }

  async #withdraw() {
    for (let some; (some = await this.outbox.withdrawals(BATCH)).length; ) {
      const { key } = some[0];
      const its = some.filter((each) => each.key === key);
      const body = JSON.stringify({ version: 1, key, sequences: its.map((each) => each.sequence) });
      const reply = await (await ask("withdrawals", this.token, { body })).json();
      if (reply.withdrawn !== its.length) throw new Trouble("failing");
      await this.outbox.withdrawn(its);
    }
  }

  async #exchange(key, clips, asking) {
    const body = JSON.stringify({
      version: 1,
      key,
      clips: clips.map((clip) => ({
        sequence: clip.sequence,
        start: clip.start,
        age: ageOf(clip),
        place: this.place.agreed ? clip.place : undefined,
        packet: btoa(String.fromCharCode(...clip.packet)),
      })),
      asking: asking.map((clip) => clip.sequence),
    });
    const onAnswer = () => this.listener.sent(0, body.length);
    const reply = await (await ask("clips", this.token, { body, onAnswer })).json();
    if (reply.stored + reply.duplicates + reply.rejected !== clips.length) throw new Trouble("failing");
    this.#inTouch = true;
    return reply.results;
  }
}
