// All that the page says. Text from outside is only ever set as text.

const QUIETEST_DB = -80;

const NOTICES = {
  insecure: "This page needs a secure address, one that begins with https://, to use the microphone. Ask the organiser for such a link.",
  old: "This browser cannot record here. Open the link in a recent Chrome, Firefox or Safari, not inside another app.",
  linkless: "This link is not complete. Scan the QR code again, or open the whole link that you were sent.",
  storage: "This browser does not let the page keep clips. Allow this site to store data, or free some space, and reload.",
  unloaded: "Part of the page could not be loaded. Check your connection and try again.",
  taggerless: "This survey is not ready: its server has no sound recogniser yet. Please tell the organiser.",
  tagger: "This browser cannot run the sound recogniser, so it cannot record here. Try a recent Chrome, Firefox or Safari.",
  unreachable: "No connection.",
  slow: "This phone cannot keep up, so some clips are left out.",
  unkept: "This browser could not keep the sound recogniser, so it will be downloaded again next time.",
  revoked: "This link no longer works. Ask the organiser for a new one. Clips that wait here can be sent with it.",
  offline: "No connection. You can keep recording: clips wait on this phone, and go when this page is open and online.",
  busy: "The server is busy. Your clips wait on this phone, and will go soon.",
  failing: "The server is not taking clips just now. They wait on this phone, and the page keeps trying.",
  NotAllowedError: "The microphone is blocked. Allow it for this site in your browser’s settings, then start again.",
  NotFoundError: "No microphone was found. Connect one, then start again.",
  microphone: "The microphone could not be started. Another app may be using it.",
  lost: "The microphone was unplugged or switched off, so recording stopped.",
  hidden: "Recording stopped because the screen was locked or you left the page.",
  full: "This phone holds as many waiting clips as it can. Go online to send them, then start again.",
  mute: "The microphone gives no sound at all, so nothing is sent. Is it muted?",
  uncoded: "A clip could not be coded, and was left out.",
  unnamed: "The server keeps your clips, but cannot name sounds yet. They can be named later.",
  uncached: "This page will not open without a connection. While it stays open, it still records offline.",
};
const PLACE_NOTES = {
  off: "Off. No location is sent.",
  on: "On, to about 10 metres. Turning it off also takes it from clips that still wait, here and on the server.",
  vague: "Your location is too rough to use, so clips go without it. Try allowing precise location.",
  missing: "Your location cannot be found just now, so clips go without it.",
  denied: "Off. Your browser blocks location for this site.",
};
const PHASES = {
  loading: ["Getting ready…", "Start recording"],
  retry: ["Not recording", "Try again"],
  download: ["First, this phone needs the sound recogniser. It is downloaded once, from this site.", "Download"],
  downloading: ["Downloading the sound recogniser…", "Start recording"],
  unable: ["Not recording", "Start recording"],
  idle: ["Not recording", "Start recording"],
  starting: ["Waiting for the microphone…", "Cancel"],
  recording: ["Recording", "Stop"],
  paused: ["Paused by the phone. If it stays so, stop and start again.", "Stop"],
};

export const element = (id) => document.getElementById(id);
export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const listed = (names) => new Intl.ListFormat("en-GB").format(names);

// Setting the same words again would have a screen reader repeat them.
export function write(target, text) {
  if (target.textContent !== text) target.textContent = text;
}

/** Show one notice on a topic, or none. */
export function notice(topic, name) {
  write(element(`${topic}-notice`), NOTICES[name] ?? "");
}

export function showPhase(phase, downloadBytes) {
  document.body.dataset.phase = phase;
  write(element("phase"), PHASES[phase][0]);
  const size = phase === "download" ? ` ${Math.max(0.1, downloadBytes / 1e6).toFixed(1)} MB` : "";
  write(element("record"), PHASES[phase][1] + size);
  element("record").disabled = ["loading", "downloading", "unable"].includes(phase);
  element("level").value = element("progress").value = 0;
}

export function showDownload(share) {
  element("download").value = share;
}

export function showSurvey({ name, sound }) {
  write(element("survey"), name);
  document.title = `${name} · Lend an ear`;
  document.body.dataset.sends = sound ? "sound" : "tags";
}

export function showBlock(samples, progress) {
  const power = samples.reduce((sum, sample) => sum + sample * sample, 0) / samples.length;
  element("level").value = Math.max(0, 1 - (10 * Math.log10(power)) / QUIETEST_DB);
  element("progress").value = progress;
}

export function showFilters({ on, untold }) {
  let text = "Echo cancellation, noise suppression and gain control are off.";
  if (untold.length) text = `This browser does not say whether it turned off ${listed(untold)}.`;
  if (on.length) text = `This browser keeps ${listed(on)} on, so names and loudness may be wrong.`;
  write(element("filters"), text);
  element("filters").classList.toggle("notice", on.length > 0);
}

export function showPlace(agreed, news) {
  element("place").checked = agreed;
  write(element("place-note"), PLACE_NOTES[news] ?? PLACE_NOTES[agreed ? "on" : "off"]);
}

export function showSent(clips, bytes) {
  write(element("clips-sent"), clips.toLocaleString("en"));
  write(element("bytes-sent"), bytes.toLocaleString("en"));
}

/** `survey` is there only if the link is known to work. */
export function showWaiting({ own, others, sounds, unchecked, withdrawing }, stuck, survey) {
  write(element("waiting"), own.toLocaleString("en"));
  element("discard").hidden = !own || !stuck;
  element("withdrawing").hidden = !withdrawing;
  element("others").hidden = !others;
  write(element("others-count"), counted(others, "clip"));
  element("adopt").hidden = !survey || (sounds === others && !survey.sound);
  let text = "";
  if (sounds) text = `Blurred sound is in ${counted(sounds, "clip")}.`;
  if (unchecked) text += " Some of it was never checked for speech, so words could be understood.";
  if (sounds && !survey?.sound) text += " It stays on this phone, since this link takes no sound.";
  write(element("others-sound"), text);
}
