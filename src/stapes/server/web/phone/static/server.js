// Requests to the server, under the link's token.

const PATIENCE_MS = 30000;

/** `state` is "offline", "busy", "failing" or "revoked". */
export class Trouble extends Error {
  constructor(state) {
    super(state);
    this.state = state;
  }
}

/** A POST if there is a `body`. `onAnswer` is called for a refusal too. A `patience` of 0 has no end. */
export async function ask(path, token, { body, onAnswer, patience = PATIENCE_MS } = {}) {
  const response = await fetch(path, {
    method: body ? "POST" : "GET",
    headers: { Authorization: `Bearer ${token}` },
    body,
    credentials: "omit",
    redirect: "error",
    signal: patience ? AbortSignal.timeout(patience) : undefined,
  }).catch(() => {
    throw new Trouble("offline");
  });
  onAnswer?.();
  if (!response.ok) throw new Trouble({ 401: "revoked", 429: "busy" }[response.status] ?? "failing");
  return response;
}
