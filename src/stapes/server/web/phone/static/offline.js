// The service worker: it keeps the page's own files, and nothing else, so that the page opens offline.
// The server defines VERSION and FILES ahead of this text.

const PREFIX = "stapes-phone-";
const CACHE = PREFIX + VERSION;
const PATHS = FILES.map((file) => new URL(file, location).pathname);

async function install() {
  await (await caches.open(CACHE)).addAll(PATHS);
  await skipWaiting();
}

async function activate() {
  for (const name of await caches.keys()) {
    if (name.startsWith(PREFIX) && name !== CACHE) await caches.delete(name);
  }
  await clients.claim();
}

addEventListener("install", (event) => event.waitUntil(install()));
addEventListener("activate", (event) => event.waitUntil(activate()));
addEventListener("fetch", (event) => {
  const path = new URL(event.request.url).pathname;
  if (event.request.method !== "GET" || !PATHS.includes(path)) return;
  const kept = caches.match(path, { cacheName: CACHE, ignoreVary: true });
  event.respondWith(kept.then((response) => response ?? fetch(event.request)));
});
