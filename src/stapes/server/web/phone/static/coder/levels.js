// LAeq, LAFmax and LA90 as docs/formats/tags.md defines them, in dB against a mean square of 1.

export const FLOOR_DB = -130;
const POLES_HZ = [20.598997, 107.65265, 737.86223, 12194.217];
const FAST_SECONDS = 0.125;
const READINGS_A_SECOND = 200;
const MARGIN_SECONDS = 0.05; // The A filter has rung out by then.

const decibels = (power) => Math.max(10 * Math.log10(power), FLOOR_DB);

export function measureLevels(samples, rate) {
  const weighted = aWeighted(samples, rate);
  const hop = Math.round(rate / READINGS_A_SECOND);
  const decay = Math.exp(-hop / rate / FAST_SECONDS);
  const settled = new Float64Array(Math.ceil(samples.length / hop));
  let [total, held, highest] = [0, 0, 0];
  for (let reading = 0; reading < settled.length; reading++) {
    const energy = weighted.subarray(reading * hop, (reading + 1) * hop).reduce((sum, x) => sum + x * x, 0);
    total += energy;
    held = decay * held + ((1 - decay) * energy) / hop;
    highest = Math.max(highest, held);
    settled[reading] = held / (1 - decay ** (reading + 1));
  }
  const laeq = decibels(total / samples.length);
  const la90 = decibels(settled.sort()[Math.floor(settled.length / 10)]);
  return { laeq, lafmax: Math.max(laeq, decibels(highest)), la90 };
}

function aGain(hertz) {
  const square = hertz * hertz;
  const [low, second, third, high] = POLES_HZ.map((pole) => square + pole * pole);
  return (square * square) / (low * Math.sqrt(second * third) * high);
}

function aWeighted(samples, rate) {
  const [count, margin] = [samples.length, Math.round(MARGIN_SECONDS * rate)];
  const size = 2 ** Math.ceil(Math.log2(count + 2 * margin));
  const [real, imaginary] = [new Float64Array(size), new Float64Array(size)];
  real.set(samples, margin);
  for (let step = 1; step <= Math.min(margin, count - 1); step++) {
    real[margin - step] = 2 * samples[0] - samples[step];
    real[margin + count - 1 + step] = 2 * samples[count - 1] - samples[count - 1 - step];
  }
  fft(real, imaginary);
  const scale = 1 / aGain(1000) / size;
  for (let bin = 0; bin < size; bin++) {
    const gain = scale * aGain((Math.min(bin, size - bin) * rate) / size);
    real[bin] *= gain;
    imaginary[bin] *= gain;
  }
  fft(imaginary, real); // With the parts swapped, it is the inverse.
  return real.subarray(margin, margin + count);
}

/** In place, for a length that is a power of two. */
export function fft(real, imaginary) {
  const size = real.length;
  for (let at = 1, mirror = 0; at < size; at++) {
    for (let bit = size >> 1; !((mirror ^= bit) & bit); ) bit >>= 1;
    if (at >= mirror) continue;
    [real[at], real[mirror]] = [real[mirror], real[at]];
    [imaginary[at], imaginary[mirror]] = [imaginary[mirror], imaginary[at]];
  }
  for (let half = 1; half < size; half *= 2) {
    const cosines = new Float64Array(half).map((_, k) => Math.cos((Math.PI * k) / half));
    const sines = new Float64Array(half).map((_, k) => -Math.sin((Math.PI * k) / half));
    for (let first = 0; first < size; first += 2 * half) {
      for (let k = 0, a = first, b = first + half; k < half; k++, a++, b++) {
        const re = real[b] * cosines[k] - imaginary[b] * sines[k];
        const im = real[b] * sines[k] + imaginary[b] * cosines[k];
        real[b] = real[a] - re;
        imaginary[b] = imaginary[a] - im;
        real[a] += re;
        imaginary[a] += im;
      }
    }
  }
}
