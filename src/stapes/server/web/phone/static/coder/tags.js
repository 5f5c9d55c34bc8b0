// Writes the `tags` packet of docs/formats/tags.md. A phone measures no third octaves.

import { FLOOR_DB } from "./levels.js";

const FIRST_BYTE = 0x0a;
const SHORTEST = 11;
const BUDGET = 32;
const USUAL_SECONDS = [1, 2, 3, 4, 5, 6, 8, 10, 12, 15, 20, 30, 60, 120, 300];
const RISES = Array.from({ length: 64 }, (_, code) => (code < 48 ? code / 2 : code - 24));
const DROPS = Array.from({ length: 128 }, (_, code) => (code < 81 ? (code - 1) / 2 : 2 * code - 122));
const [TOP_SCORE, LOWEST_SCORE, LOWEST_BACKDROP_SCORE] = [14, -11, -4];
const FAINT_LOGIT = -2.5;
const RANKED_CLASSES = 4;
const NO_GAP = "000";
// The classes that have no source in audioset.csv: they describe the room or the recording.
const BACKDROP = [285, 500, 504, 506, 507, 508, 509, 510, 511, 512, 513, 514, 517, 518, 520, 521, 526];
const [CLASSES, SHORT_SYMBOLS, ROTATION] = [527, 496, 271];
const RUN_ENDS = [72, 248, 680, 1768];
const NO_BANDS = "11111".repeat(28);

const bits = (value, count) => value.toString(2).padStart(count, "0");
const symbol = (value) => (value < SHORT_SYMBOLS ? bits(value, 9) : bits(value + SHORT_SYMBOLS, 10));
// A half goes to the even neighbour, as in Python.
const rounded = (value) => (Math.abs(value % 1) === 0.5 ? 2 * Math.round(value / 2) : Math.round(value));

function nearest(scale, value) {
  const errors = scale.map((each) => Math.abs(each - value));
  return errors.indexOf(Math.min(...errors));
}

export const holdsSound = (packet) => packet[0] !== FIRST_BYTE;

export function tagsPacket({ seconds, laeq, lafmax, la90, probabilities, tagger }, budget = BUDGET) {
  const centiseconds = rounded(100 * seconds);
  const usual = USUAL_SECONDS.indexOf(centiseconds / 100);
  const duration = usual < 0 ? `1111${bits(centiseconds, 16)}` : bits(usual, 4);
  const code = Math.min(rounded(5 * (laeq - FLOOR_DB)), 1023);
  const level = (10 * FLOOR_DB + 2 * code) / 10;
  const levels = bits(code, 10) + bits(nearest(RISES, lafmax - level), 6) + bits(nearest(DROPS, level - la90), 7);
  const classes = classCodes(probabilities);
  let stream = "";
  [duration + levels, bits(tagger, 8), centiseconds >= 100 ? NO_BANDS : "", ""].forEach((part, run) => {
    stream += part;
    while (stream.length < RUN_ENDS[run] && classes.length) stream += classes.shift();
  });
  const length = Math.min(budget, Math.max(SHORTEST, 1 + Math.ceil(stream.length / 8)));
  stream = (bits(FIRST_BYTE, 8) + stream).padEnd(8 * length, "0");
  return new Uint8Array(length).map((_, at) => parseInt(stream.slice(8 * at, 8 * at + 8), 2));
}

function scoreOf(probability) {
  const logit = Math.log(probability / Math.max(1 - probability, 0));
  return Math.min(rounded(Math.max(2 * logit, logit + FAINT_LOGIT)), TOP_SCORE);
}

function gapCode(gap) {
  const digits = (gap + 4).toString(2).slice(1);
  return `${"1".repeat(digits.length - 2)}0${digits}`;
}

function classCodes(probabilities) {
  const scores = Array.from(probabilities, scoreOf);
  const lowest = (index) => (BACKDROP.includes(index) ? LOWEST_BACKDROP_SCORE : LOWEST_SCORE);
  const kept = [...scores.keys()].filter((index) => scores[index] >= lowest(index));
  const others = kept.sort((a, b) => probabilities[b] - probabilities[a]).splice(RANKED_CLASSES);
  const classes = [...kept, ...others.sort((a, b) => scores[b] - scores[a] || a - b)];
  const codes = classes.map((index, rank) => {
    const step = (rank ? scores[classes[rank - 1]] : TOP_SCORE) - scores[index];
    const coded = symbol((index + CLASSES - ROTATION) % CLASSES);
    if (rank === 0) return coded + bits(step, 5);
    if (rank < RANKED_CLASSES) return `${coded}${"1".repeat(step >> 2)}0${bits(step & 3, 2)}`;
    if (step) return `${NO_GAP}${coded}${"1".repeat(step - 1)}0`;
    return gapCode((index + CLASSES - classes[rank - 1]) % CLASSES);
  });
  return [...codes, (classes.length < RANKED_CLASSES ? "" : NO_GAP) + symbol(CLASSES)];
}
