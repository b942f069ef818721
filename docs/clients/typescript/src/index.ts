import createClient, { type Client } from "openapi-fetch";

import type { components, paths } from "./schema.js";

export type { components, paths };
export type Run = components["schemas"]["Run"];
export type Frame = components["schemas"]["Frame"];
export type Problem = components["schemas"]["Problem"];
export type Service = Client<paths>;

export class ServiceError extends Error {
  constructor(
    readonly status: number,
    readonly code: Problem["code"],
    message: string,
  ) {
    super(message);
  }
}

/** `token` is an API key or a JWT. */
export function connect(baseUrl: string, token: string): Service {
  return createClient<paths>({ baseUrl, headers: { Authorization: `Bearer ${token}` } });
}

/** The body of a successful answer. Throws a ServiceError for any other. */
export function unwrap<T>(answer: { data?: T; error?: { error: Problem }; response: Response }): T {
  const { ok, status } = answer.response;
  if (ok) return answer.data as T;
  // A proxy may answer in a form of its own.
  const problem = answer.error?.error;
  throw new ServiceError(status, problem?.code ?? "unavailable", problem?.message ?? `HTTP ${status}`);
}

export interface FollowOptions {
  /** Leave out the stored events up to this `seq`. */
  after?: number;
  /** Go on after the run has ended, in case it is resumed. */
  stay?: boolean;
  /** How many tries in a row may fail. */
  retries?: number;
  signal?: AbortSignal;
}

const SILENCE_MS = 45_000; // three heartbeats

/** A run's frames until it ends. Connects again after a drop or a restart, with no stored event lost or repeated. */
export async function* follow(service: Service, id: string, options: FollowOptions = {}): AsyncGenerator<Frame> {
  const { stay = false, retries = 10, signal } = options;
  let after = options.after ?? 0;
  for (let failures = 0; ; failures++) {
    try {
      for await (const frame of framesOnce(service, id, { after, stay }, signal)) {
        failures = 0;
        if ("seq" in frame) after = frame.seq;
        if (frame.type !== "end") yield frame;
        else if (frame.reason === "finished") return;
      }
      throw new Error("The stream ended before the run did.");
    } catch (error) {
      const isFinal = error instanceof ServiceError && error.status < 500 && error.status !== 429;
      if (isFinal || signal?.aborted || failures >= retries) throw error;
    }
    await new Promise((wake) => setTimeout(wake, Math.min(100 * 2 ** failures, 5000)));
  }
}

async function* framesOnce(
  service: Service,
  id: string,
  query: { after: number; stay: boolean },
  signal?: AbortSignal,
): AsyncGenerator<Frame> {
  const params = { path: { id }, query };
  const body = unwrap(await service.GET("/v1/runs/{id}/events", { params, parseAs: "stream", signal }));
  const reader = body!.pipeThrough(new TextDecoderStream()).getReader();
  const hangUp = () => reader.cancel().catch(() => {});
  let rest = "";
  try {
    for (;;) {
      const watchdog = setTimeout(hangUp, SILENCE_MS);
      const { done, value } = await reader.read().finally(() => clearTimeout(watchdog));
      if (done) return;
      const lines = (rest + value).split("\n");
      rest = lines.pop()!;
      for (const line of lines) {
        if (line.startsWith("data:")) yield JSON.parse(line.slice("data:".length));
      }
    }
  } finally {
    await hangUp();
  }
}
