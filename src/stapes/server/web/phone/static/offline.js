// The service worker: it keeps the page's own files, and nothing else, so that the page opens offline.
// The server defines VERSION and FILES ahead of this text.

const PREFIX = "stapes-page-";
const UNCHECKED_PREFIX = "stapes-phone-"; // Of the page that had no tagger.
const CACHE = PREFIX + VERSION;
const PATHS = FILES.map((file) => new URL(file, location).pathname);

async function install() {
  await (await caches.open(CACHE)).addAll(PATHS);
  await skipWaiting();
}

async function activate() {
  const names = await caches.keys();
  const unchecked = names.filter((name) => name.startsWith(UNCHECKED_PREFIX));
  const outdated = names.filter((name) => name.startsWith(PREFIX) && name !== CACHE);
  await Promise.all([...unchecked, ...outdated].map((name) => caches.delete(name)));
  await clients.claim();
  if (!unchecked.length) return;
  // That page records sound whatever its link takes, so it must not stay open. Only a new query reloads it.
  for (const page of await clients.matchAll()) {
    page.navigate(Object.assign(new URL(page.url), { search: VERSION })).catch(() => {});
  }
}

addEventListener("install", (event) => event.waitUntil(install()));
addEventListener("activate", (event) => event.waitUntil(activate()));
addEventListener("fetch", (event) => {
  const path = new URL(event.request.url).pathname;
  if (event.request.method !== "GET" || !PATHS.includes(path)) return;
  const kept = caches.match(path, { cacheName: CACHE, ignoreVary: true });
  event.respondWith(kept.then((response) => response ?? fetch(event.request)));
});
