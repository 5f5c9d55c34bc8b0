// The tagger in ONNX Runtime Web. It hears a clip as codecs/tags/tagger.py and speech.py have it do.

const RATE = 16000;
const SHORTEST = RATE / 2;
const PEAK = 0.5;
const DEAD_PEAK = 10 ** (-90 / 20);
const SPEECH_WINDOW = 2 * RATE;
const SPEECH_HOP = RATE;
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
    const last = Math.max(0, samples.length - SPEECH_WINDOW);
    for (let start = 0; ; start = Math.min(start + SPEECH_HOP, last)) {
      const heard = await this.run(samples.subarray(start, start + SPEECH_WINDOW));
      if (classes.some((index) => heard[index] >= probability)) return true;
      if (start === last) return false;
    }
  }
}
