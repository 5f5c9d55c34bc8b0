// The tagger's files: downloaded when the volunteer says so, checked, and kept for use offline.

import { ask } from "../server.js";

const CACHE = "stapes-tagger";
const path = ({ sha256 }) => `tagger/${sha256}`;
const sum = (files, field) => files.reduce((total, file) => total + file[field], 0);

async function isWhole(content, { sha256 }) {
  const digest = new Uint8Array(await crypto.subtle.digest("SHA-256", content));
  return digest.every((byte, at) => byte === parseInt(sha256.slice(2 * at, 2 * at + 2), 16));
}

export class TaggerFiles {
  areKept = true;

  /** `files` gives each role's `sha256`, its `bytes`, and the bytes of its `download`. */
  constructor(files, token) {
    this.files = Object.entries(files).map(([role, file]) => ({ ...file, role }));
    this.token = token;
  }

  get #missing() {
    return this.files.filter((file) => !file.content);
  }

  /** The bytes that are still to be downloaded. */
  get download() {
    return sum(this.#missing, "download");
  }

  async recall() {
    for (const file of this.files) {
      try {
        const content = await (await caches.match(path(file), { cacheName: CACHE }))?.arrayBuffer();
        if (content && (await isWhole(content, file))) file.content = content;
      } catch {
        this.areKept = false;
      }
    }
  }

  /** Download what is missing, and hand over each role's content. `onProgress` gets a share from 0 to 1. */
  async complete(onProgress) {
    const total = sum(this.#missing, "bytes");
    let done = 0;
    for (const file of this.#missing) {
      const reader = (await ask(path(file), this.token, { patience: 0 })).body.getReader();
      const parts = [];
      for (let part; (part = (await reader.read()).value); ) {
        parts.push(part);
        onProgress((done += part.length) / total);
      }
      const content = await new Blob(parts).arrayBuffer();
      if (!(await isWhole(content, file))) throw new Error(`the ${file.role} came damaged`);
      file.content = content;
      await this.#keep(file).catch(() => (this.areKept = false));
    }
    return Object.fromEntries(this.files.map(({ role, content }) => [role, content]));
  }

  async #keep(file) {
    const cache = await caches.open(CACHE);
    for (const request of await cache.keys()) {
      if (!this.files.some((each) => request.url.endsWith(path(each)))) await cache.delete(request);
    }
    await cache.put(path(file), new Response(file.content));
  }
}
