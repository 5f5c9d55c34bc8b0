// Turns clips into packets, one at a time, away from the page's thread. Only a packet comes back.

import { loadEncoder } from "./encoder.js";
import { measureLevels } from "./levels.js";
import { atTaggersRate, Tagger } from "./tagger.js";
import { tagsPacket } from "./tags.js";

let encodeMel, tagger;
let queue = Promise.resolve();

const JOBS = {
  async start() {
    encodeMel = await loadEncoder();
  },
  async load(manifest, contents) {
    tagger = await Tagger.load(manifest, contents);
  },
  async encode(samples, rate, takesSound) {
    const heard = atTaggersRate(samples, rate);
    if (takesSound && !(await tagger.mayHoldSpeech(heard))) return encodeMel(samples, rate);
    const [seconds, probabilities] = [samples.length / rate, await tagger.run(heard)];
    return tagsPacket({ seconds, ...measureLevels(samples, rate), probabilities, tagger: tagger.mark });
  },
};

onmessage = ({ data: { job, given }, ports: [port] }) => {
  queue = queue
    .then(() => JOBS[job](...given))
    .then(
      (value) => port.postMessage({ value }),
      (error) => port.postMessage({ error: String(error) }),
    );
};
