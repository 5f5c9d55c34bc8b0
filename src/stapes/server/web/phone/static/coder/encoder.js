// The package's C encoder, compiled to WebAssembly.

export const LOWEST_RATE = 16000;
export const HIGHEST_RATE = 96000;
const BITRATE = 400;

/** Gives a function from samples and their rate to a `mel` packet. */
export async function loadEncoder() {
  const { instance } = await WebAssembly.instantiateStreaming(fetch(new URL("../encoder.wasm", import.meta.url)));
  const encoder = instance.exports;
  const memory = new Uint8Array(encoder.memory.buffer);
  const input = new Float32Array(memory.buffer, encoder.input(), encoder.input_capacity());

  function checked(result) {
    if (result >= 0) return result;
    const text = encoder.explain(result);
    throw new Error(new TextDecoder().decode(memory.subarray(text, memory.indexOf(0, text))));
  }

  return (samples, rate) => {
    checked(encoder.begin_mel(rate, samples.length, BITRATE));
    for (let at = 0; at < samples.length; at += input.length) {
      const piece = samples.subarray(at, at + input.length);
      input.set(piece);
      checked(encoder.add(piece.length));
    }
    const length = checked(encoder.end());
    return memory.slice(encoder.packet(), encoder.packet() + length);
  };
}
