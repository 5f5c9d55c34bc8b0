// Tells the server the viewer's time zone, and keeps the parts marked `data-live` fresh.
// Every page works without this, in UTC.
"use strict";

const PAUSE_MS = 10_000;
const PATIENCE_MS = 30_000;
const FOCUSABLE = "a, button, summary";

const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
document.cookie = `stapes_zone=${zone}; path=/; max-age=31536000; samesite=lax`;

// A refused form comes back at the address that it was sent to. Reloading should show its own page.
const { address } = document.documentElement.dataset;
if (address) history.replaceState(null, "", address);

// A form's id is new each time, and is no change.
const content = (part) => part.outerHTML.replaceAll(/name="form_id" value="[^"]*"/g, "");
const liveParts = () => [...document.querySelectorAll("[data-live]")];
const lastSent = new Map(liveParts().map((part) => [part.id, content(part)]));
const target = (form) => form.getAttribute("action");
const edited = new Set(document.querySelectorAll("form[data-returned]"));
let timer, busy;
let pressed = null;
let touchedAt = 0;

function inUse(part) {
  const selection = getSelection();
  const touched = part.contains(pressed) || (!selection.isCollapsed && part.contains(selection.anchorNode));
  return (
    (touched && Date.now() - touchedAt < PATIENCE_MS) || // A forgotten selection must not hide an alarm.
    part.querySelector("input:focus, select:focus, textarea:focus") ||
    [...part.querySelectorAll("audio")].some((player) => !player.paused)
  );
}

function replace(part, fresh) {
  lastSent.set(part.id, content(fresh));
  for (const form of [...part.querySelectorAll("form")].filter((each) => edited.has(each))) {
    [...fresh.querySelectorAll("form")].find((each) => target(each) === target(form))?.replaceWith(form);
  }
  for (const open of part.querySelectorAll("details[open][id]")) {
    fresh.querySelector(`#${open.id}`)?.setAttribute("open", "");
  }
  const focused = part.contains(document.activeElement) && document.activeElement;
  part.replaceWith(fresh);
  if (focused) {
    const same = (each) => each.href === focused.href && (each.href || each.textContent === focused.textContent);
    [...fresh.querySelectorAll(FOCUSABLE)].find(same)?.focus({ preventScroll: true });
  }
}

// A page that looks calm only because it is old would be a lie, so a failure shows.
function warn(cause) {
  const banner = document.getElementById("stale");
  banner.hidden = !cause;
  banner.textContent = cause && `Not updated since ${document.getElementById("as-of").textContent}: ${cause}.`;
}

async function update() {
  const options = { headers: { Accept: "text/html" }, signal: AbortSignal.timeout(PATIENCE_MS) };
  const response = await fetch(location.href, options);
  if (response.redirected) return warn("you are logged out");
  if (!response.ok) return warn(`the server answers with status ${response.status}`);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const parts = liveParts();
  if (parts.some((part) => !page.getElementById(part.id))) return location.reload();
  const changed = parts.filter((part) => content(page.getElementById(part.id)) !== lastSent.get(part.id));
  const held = changed.filter(inUse);
  for (const part of changed) {
    // The footer tells how old the page is, so it waits for the parts that do.
    if (held.includes(part) || (held.length && part.id === "footer")) continue;
    replace(part, page.getElementById(part.id));
  }
  document.title = page.title;
  warn("");
}

async function refresh() {
  clearTimeout(timer);
  if (busy || !document.querySelector("footer[data-live]")) return;
  busy = true;
  await update().catch(() => warn("the server does not answer"));
  busy = false;
  timer = setTimeout(refresh, document.hidden ? 6 * PAUSE_MS : PAUSE_MS);
}

for (const touch of ["pointerdown", "selectionchange"]) {
  document.addEventListener(touch, () => (touchedAt = Date.now()));
}
addEventListener("input", (event) => edited.add(event.target.form));
addEventListener("click", (event) => event.target.closest("#menu") || document.getElementById("menu")?.removeAttribute("open"));
addEventListener("pointerdown", (event) => (pressed = event.target));
for (const release of ["pointerup", "pointercancel"]) addEventListener(release, () => (pressed = null));
document.addEventListener("visibilitychange", () => document.hidden || refresh());
timer = setTimeout(refresh, document.documentElement.dataset.zone === zone ? PAUSE_MS : 0);
