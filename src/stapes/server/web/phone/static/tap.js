// Runs in the audio thread. It hands the sound over in blocks, each with what shows a gap before or in it.

registerProcessor(
  "tap",
  class extends AudioWorkletProcessor {
    constructor({ processorOptions }) {
      super();
      this.size = processorOptions.size;
      this.block = null;
      this.alive = true;
      this.port.onmessage = () => (this.alive = false);
    }

    process([[samples]]) {
      if (!samples) {
        this.block = null;
        this.broken = true;
        return this.alive;
      }
      for (const sample of samples) {
        if (!this.block) {
          this.block = { samples: new Float32Array(this.size), began: Date.now(), broken: this.broken };
          this.filled = 0;
          this.broken = false;
        }
        this.block.samples[this.filled++] = sample;
        if (this.filled === this.size) {
          this.port.postMessage({ ...this.block, ended: Date.now() }, [this.block.samples.buffer]);
          this.block = null;
        }
      }
      return this.alive;
    }
  },
);
