// One recording: from asking for the microphone to letting go of it.

import { BLOCKS_A_SECOND, Cutter } from "./cutter.js";
import { HIGHEST_RATE, LOWEST_RATE } from "./coder/encoder.js";

const FILTERS = {
  echoCancellation: "echo cancellation",
  noiseSuppression: "noise suppression",
  autoGainControl: "gain control",
};

let tapAddress;

/** Keep the audio thread's script in memory, so that recording can start with no network. */
export async function loadTap() {
  const response = await fetch(new URL("tap.js", import.meta.url));
  if (!response.ok) throw new Error(response.statusText);
  tapAddress = URL.createObjectURL(await response.blob());
}

export class Microphone {
  closed = false;

  /**
   * `listener` has, for each clip, `beginning()`, `block(samples, progress)` and `clip(samples, rate, began)`;
   * and for the microphone, `paused(is)` and `lost()`.
   */
  constructor(listener) {
    this.listener = listener;
  }

  /** Gives the filters that stay on, and those of which the browser does not tell. Nothing if closed meanwhile. */
  async open() {
    const audio = Object.fromEntries(Object.keys(FILTERS).map((name) => [name, false]));
    const stream = await navigator.mediaDevices.getUserMedia({ audio: { ...audio, voiceIsolation: false } });
    [this.track] = stream.getAudioTracks();
    if (this.closed) return this.close();
    // Only now, since opening the microphone can change the device's rate.
    this.context = new AudioContext();
    if (this.context.sampleRate < LOWEST_RATE || this.context.sampleRate > HIGHEST_RATE) {
      this.context.close();
      this.context = new AudioContext({ sampleRate: 48000 });
    }
    await this.context.audioWorklet.addModule(tapAddress);
    if (this.closed) return;
    this.source = this.context.createMediaStreamSource(stream);
    this.context.onstatechange = this.track.onmute = this.track.onunmute = this.track.onended = () => this.#retap();
    const settings = this.track.getSettings();
    const named = (test) => Object.keys(FILTERS).flatMap((name) => (test(settings[name]) ? [FILTERS[name]] : []));
    this.#retap();
    return { on: named(Boolean), untold: named((value) => value === undefined) };
  }

  /** What there is of the present clip becomes a shorter one. */
  close() {
    const cutter = this.cutter;
    this.closed = true;
    this.#untap();
    this.track?.stop();
    this.context?.close();
    this.context = null;
    cutter?.finish();
  }

  // Any change may hide a gap, so the clip in hand is dropped with all that is on its way from the tap.
  #retap() {
    if (this.closed) return;
    this.#untap();
    if (this.track.readyState === "ended") return this.listener.lost();
    const running = this.context.state === "running";
    this.listener.paused(!running || this.track.muted);
    if (!running) return void this.context.resume().catch(() => {}); // The page already says that it is paused.
    if (this.track.muted) return;

    const rate = this.context.sampleRate;
    const cutter = (this.cutter = new Cutter(rate, (samples, began) => this.listener.clip(samples, rate, began)));
    this.tap = new AudioWorkletNode(this.context, "tap", {
      channelCount: 1,
      channelCountMode: "explicit",
      processorOptions: { size: Math.round(rate / BLOCKS_A_SECOND) },
    });
    this.tap.port.onmessage = ({ data }) => {
      if (cutter.progress === 0) this.listener.beginning();
      cutter.add(data);
      this.listener.block(data.samples, cutter.progress);
    };
    this.source.connect(this.tap).connect(this.context.destination); // It plays nothing, but must be pulled.
  }

  #untap() {
    if (!this.tap) return;
    this.tap.port.onmessage = null;
    this.tap.port.postMessage("end");
    this.source.disconnect();
    this.tap.disconnect();
    this.tap = this.cutter = null;
  }
}
