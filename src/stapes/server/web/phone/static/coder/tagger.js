// The tagger in ONNX Runtime Web. It hears a clip as codecs/tags/tagger.py and speech.py have it do.

import { fft } from "./levels.js";

const RATE = 16000;
const SHORTEST = RATE / 2;
const PEAK = 0.5;
const DEAD_PEAK = 10 ** (-90 / 20);
const SPEECH_WINDOW = 2 * RATE;
const SPEECH_HOP = RATE;
const FRAME = 512;
const TAPER = new Float64Array(FRAME).map((_, at) => Math.sin((Math.PI * at) / FRAME));
const LOWEST_HZ = 100;
const MOST_LIFT = 1e6;
// The resampler's filter is close to that of soxr, which Python uses.
const CUTOFF_HZ = 0.955 * (RATE / 2);
const FILTER_SECONDS = 0.008;

/** The samples at 16 kHz, less their mean. */
export function atTaggersRate(samples, rate) {
  const mean = samples.reduce((sum, sample) => sum + sample, 0) / samples.length;
  const centred = samples.map((sample) => sample - mean);
  if (rate === RATE) return centred;
  const reach = Math.ceil((FILTER_SECONDS * rate) / 2);
  const padded = new Float32Array(samples.length + 2 * reach + 1);
  padded.set(centred, reach);
  const filters = [];
  return new Float32Array(Math.round((samples.length * RATE) / rate)).map((_, at) => {
    const [first, phase] = [Math.floor((at * rate) / RATE), (at * rate) % RATE];
    const taps = (filters[phase] ??= lowPass(CUTOFF_HZ / rate, reach, phase / RATE));
    let sum = 0;
    for (let tap = 0; tap < taps.length; tap++) sum += taps[tap] * padded[first + tap];
    return sum;
  });
}

/** A sinc under a Blackman window, late by a fraction of a sample. */
function lowPass(cutoff, reach, delay) {
  return new Float32Array(2 * reach + 1).map((_, tap) => {
    const x = Math.PI * (tap - reach - delay);
    const taper = 0.42 + 0.5 * Math.cos(x / (reach + 1)) + 0.08 * Math.cos((2 * x) / (reach + 1));
    return taper * (x ? Math.sin(2 * cutoff * x) / x : 2 * cutoff);
  });
}

/** With each frequency's median power made equal, so that a voice stands out of a steady, louder noise. */
export function whitened(samples) {
  const hop = FRAME / 2;
  const spectra = Array.from({ length: Math.max(3, Math.floor(samples.length / hop) - 1) }, (_, frame) => {
    const real = TAPER.map((taper, at) => taper * (samples[frame * hop + at] ?? 0));
    const imaginary = new Float64Array(FRAME);
    fft(real, imaginary);
    return [real, imaginary];
  });
  const steady = TAPER.map((_, bin) => {
    const powers = Float64Array.from(spectra, ([real, imaginary]) => real[bin] ** 2 + imaginary[bin] ** 2);
    return powers.sort()[spectra.length >> 1];
  });
  const floor = Math.max(...steady) / MOST_LIFT + 1e-12;
  const isKept = (bin) => (Math.min(bin, FRAME - bin) * RATE) / FRAME > LOWEST_HZ;
  const gains = steady.map((power, bin) => isKept(bin) / Math.sqrt(power + floor) / FRAME);
  const joined = new Float32Array((spectra.length + 1) * hop);
  spectra.forEach((parts, frame) => {
    const [real, imaginary] = parts.map((part) => part.map((value, bin) => value * gains[bin]));
    fft(imaginary, real); // With the parts swapped, it is the inverse.
    real.forEach((value, at) => (joined[frame * hop + at] += value * TAPER[at]));
  });
  return joined.subarray(hop, -hop);
}

export class Tagger {
  static async load(manifest, { script, module, model, outputs }) {
    const runtime = await import(URL.createObjectURL(new Blob([script], { type: "text/javascript" })));
    Object.assign(runtime.env.wasm, { wasmBinary: module, numThreads: 1 });
    const tagger = Object.assign(new Tagger(), {
      manifest,
      runtime,
      session: await runtime.InferenceSession.create(new Uint8Array(model)),
      classOfOutput: JSON.parse(new TextDecoder().decode(outputs)),
      mark: parseInt(manifest.files.model.sha256.slice(0, 2), 16),
    });
    await tagger.run(new Float32Array(RATE).map((_, at) => Math.sin(at))); // One that cannot run here fails now.
    return tagger;
  }

  /** Each class's probability in up to 10 s at the tagger's rate. */
  async run(samples) {
    const probabilities = new Float32Array(this.manifest.classes);
    const peak = samples.reduce((most, sample) => Math.max(most, Math.abs(sample)), 0);
    if (peak < DEAD_PEAK) return probabilities.fill(1, this.manifest.silence, this.manifest.silence + 1);
    const scaled = new Float32Array(Math.max(samples.length, SHORTEST));
    scaled.set(samples.map((sample) => (sample * PEAK) / peak));
    const { inputNames, outputNames } = this.session;
    const input = new this.runtime.Tensor("float32", scaled, [1, scaled.length]);
    const { data } = (await this.session.run({ [inputNames[0]]: input }))[outputNames[0]];
    // A broken output must not pass for "no speech".
    if (data.length !== this.classOfOutput.length || !data.every((value) => value >= 0 && value <= 1.001)) {
      throw new Error("the tagger gave no probabilities");
    }
    this.classOfOutput.forEach((index, output) => index >= 0 && (probabilities[index] = data[output]));
    return probabilities;
  }

  async mayHoldSpeech(samples) {
    const { classes, probability } = this.manifest.speech;
    const speaks = async (piece) => {
      const heard = await this.run(piece);
      return classes.some((index) => heard[index] >= probability);
    };
    const last = Math.max(0, samples.length - SPEECH_WINDOW);
    for (let start = 0; ; start = Math.min(start + SPEECH_HOP, last)) {
      const piece = samples.subarray(start, start + SPEECH_WINDOW);
      if ((await speaks(piece)) || (await speaks(whitened(piece)))) return true;
      if (start === last) return false;
    }
  }
}
