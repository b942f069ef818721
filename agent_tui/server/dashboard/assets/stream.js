// Follows a run's events, and reconnects without losing or repeating any.

import { ApiError, request, runPath, tokenRefused } from "./api.js";

const SILENT_MS = 45_000; // three heartbeats
const FIRST_PAUSE_MS = 250;
const LONGEST_PAUSE_MS = 8_000;

/** Calls `take(frame)` and `connected(isUp)` until `signal` aborts. Rejects if the service refuses for good. */
export async function follow(id, signal, take, connected) {
  let seq = 0;
  let pause = FIRST_PAUSE_MS;
  while (!signal.aborted) {
    try {
      for await (const frame of frames(runPath(id, `/events?stay=true&after=${seq}`), signal)) {
        if (frame.type === "end" && frame.reason === "unauthorized") {
          tokenRefused("The token has expired or was revoked.");
        }
        if (signal.aborted || frame.type === "end") break;
        pause = FIRST_PAUSE_MS;
        connected(true);
        seq = frame.seq ?? seq;
        take(frame);
      }
    } catch (error) {
      if (!(error instanceof ApiError && error.mayPass)) throw error;
    }
    if (!document.hidden && !signal.aborted) connected(false);
    do await rest(pause * (0.75 + Math.random() / 4));
    while (document.hidden && !signal.aborted);
    pause = Math.min(pause * 2, LONGEST_PAUSE_MS);
  }
}

async function* frames(path, signal) {
  const hangUp = new AbortController();
  const close = () => hangUp.abort();
  signal.addEventListener("abort", close, { signal: hangUp.signal });
  // A browser opens only six connections to a host, so a hidden tab closes its stream.
  document.addEventListener("visibilitychange", () => document.hidden && close(), { signal: hangUp.signal });
  let watchdog = setTimeout(close, SILENT_MS);
  try {
    const response = await request(path, { signal: hangUp.signal });
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    let pending = "";
    while (true) {
      const { value, done } = await reader.read().catch(() => ({ done: true }));
      if (done) return;
      clearTimeout(watchdog);
      watchdog = setTimeout(close, SILENT_MS);
      const lines = value.split("\n");
      lines[0] = pending + lines[0];
      pending = lines.pop();
      for (const line of lines) {
        if (line.startsWith("data:")) yield JSON.parse(line.slice("data:".length));
      }
    }
  } finally {
    clearTimeout(watchdog);
    close();
  }
}

/** Waits that long, or until the network or the user is back. */
export function rest(milliseconds) {
  return new Promise((resolve) => {
    const over = new AbortController();
    const wake = () => {
      over.abort();
      resolve();
    };
    setTimeout(wake, milliseconds);
    addEventListener("online", wake, { signal: over.signal });
    document.addEventListener("visibilitychange", wake, { signal: over.signal });
  });
}
