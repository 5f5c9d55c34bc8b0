// The page's end of the thread that turns clips into packets.

export class Coder {
  #worker = new Worker(new URL("thread.js", import.meta.url), { type: "module" });
  #failed = new Promise((_, reject) => (this.#worker.onerror = reject));

  /** One whose scripts have all loaded. */
  static async start() {
    const coder = new Coder();
    await coder.#call("start", []);
    return coder;
  }

  load(manifest, contents) {
    return this.#call("load", [manifest, contents], Object.values(contents));
  }

  encode(samples, rate, takesSound) {
    return this.#call("encode", [samples, rate, takesSound], [samples.buffer]);
  }

  #call(job, given, moved = []) {
    const { port1, port2 } = new MessageChannel();
    this.#worker.postMessage({ job, given }, [port2, ...moved]);
    const answered = new Promise((resolve, reject) => {
      port1.onmessage = ({ data }) => ("error" in data ? reject(new Error(data.error)) : resolve(data.value));
    });
    return Promise.race([answered, this.#failed]).finally(() => port1.close());
  }
}
