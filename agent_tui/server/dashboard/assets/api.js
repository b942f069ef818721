// The service's routes. The token stays in this tab, and travels only in a header.

const TOKEN = "agent-tui.token";
const ANSWER_MS = 60_000;

export class ApiError extends Error {
  /** `status` is 0 if the request got no response. */
  constructor(message, status = 0) {
    super(message);
    this.status = status;
  }

  get mayPass() {
    return this.status === 0 || this.status === 429 || this.status >= 500;
  }
}

export const token = {
  get: () => sessionStorage.getItem(TOKEN),
  set: (value) => sessionStorage.setItem(TOKEN, value),
  forget: () => sessionStorage.removeItem(TOKEN),
};

export function tokenRefused(message) {
  dispatchEvent(new CustomEvent("token-refused", { detail: message }));
}

export function runPath(id, rest = "") {
  return `runs/${encodeURIComponent(id)}${rest}`;
}

/** A successful response, still to be read. */
export async function request(path, { headers, signal = AbortSignal.timeout(ANSWER_MS), ...options } = {}) {
  let response;
  try {
    const authorization = `Bearer ${token.get()}`;
    response = await fetch(`v1/${path}`, { headers: { authorization, ...headers }, signal, ...options });
  } catch {
    throw new ApiError("The service cannot be reached.");
  }
  if (response.ok) return response;
  const body = await response.json().catch(() => null);
  const message = body?.error?.message ?? `The service is not available (HTTP ${response.status}).`;
  if (response.status === 401 && !headers?.authorization) tokenRefused(message);
  throw new ApiError(message, response.status);
}

export async function get(path, options) {
  const response = await request(path, options);
  return response.json().catch(() => {
    throw new ApiError("The service's answer was cut off.");
  });
}

export function post(path, body, headers = {}) {
  if (!body) return get(path, { method: "POST" });
  headers = { "content-type": "application/json", ...headers };
  return get(path, { method: "POST", body: JSON.stringify(body), headers });
}

export async function download(path, name) {
  const blob = await (await request(path)).blob();
  if (!blob.size)
    throw new ApiError("There is no patch: no file had changed when the run last stopped or waited.", 404);
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([blob], { type: "application/octet-stream" }));
  link.download = name;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), ANSWER_MS);
}
