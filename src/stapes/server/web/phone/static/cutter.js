// Joins the tap's blocks into clips, and never across a gap.

export const BLOCKS_A_SECOND = 10;
export const CLIP_SECONDS = 5;
const SHORTEST_SECONDS = 1;
// Sound comes in bursts, so it may run this far from the clock. More means that some is missing.
const SLACK_MS = 500;

export class Cutter {
  blocks = [];

  /** `onClip` gets the samples, and the `performance.now()` of their beginning. */
  constructor(rate, onClip) {
    this.rate = rate;
    this.onClip = onClip;
  }

  /** How much of the present clip there is, from 0 to 1. */
  get progress() {
    return this.blocks.length / (CLIP_SECONDS * BLOCKS_A_SECOND);
  }

  add(block) {
    const blockMs = (1000 * block.samples.length) / this.rate;
    if (block.broken) this.blocks = [];
    if (!this.blocks.length) this.began = performance.now() - blockMs;
    this.blocks.push(block);
    if (Math.abs(block.ended - this.blocks[0].began - this.blocks.length * blockMs) > SLACK_MS) this.blocks = [];
    if (this.progress === 1) this.finish();
  }

  finish() {
    const blocks = this.blocks.splice(0);
    if (blocks.length < SHORTEST_SECONDS * BLOCKS_A_SECOND) return;
    const size = blocks[0].samples.length;
    const samples = new Float32Array(blocks.length * size);
    blocks.forEach((block, index) => samples.set(block.samples, index * size));
    this.onClip(samples, this.began);
  }
}
