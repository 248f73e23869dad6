// Reads the API. Paths are relative, so the page also works under a proxy's prefix.
import { askForToken, token } from "./token.js";

const timeoutMs = 15_000;

const failure = (status, message) => Object.assign(new Error(message), { status });

// keepDigits keeps an integer that is too long for a JavaScript number as it was sent, if the browser can.
const keepDigits = (_, value, { source } = {}) => (source && Number.isInteger(value) && !Number.isSafeInteger(value) ? JSON.rawJSON(source) : value);

// get returns a route's JSON. Its errors have a status, which is 0 if there was no answer.
export async function get(path) {
  for (;;) {
    const sent = token();
    const reply = await fetch(`v1/${path}`, {
      // X-Freshet-Dashboard keeps the page's own searches out of the recall metrics.
      headers: { "X-Freshet-Dashboard": "1", ...(sent && { Authorization: `Bearer ${sent}` }) },
      signal: AbortSignal.timeout(timeoutMs),
    }).catch(() => Promise.reject(failure(0, "Freshet does not answer")));
    const body = await reply.text().then((text) => JSON.parse(text, keepDigits)).catch(() => null);
    if (reply.ok) return body ?? Promise.reject(failure(0, "The answer was cut short"));
    if (reply.status === 401) await askForToken(sent);
    else if (body?.error?.startsWith("no route for")) throw failure(501, "This process does not run the serve worker");
    else throw failure(reply.status, body?.error ?? `The server answered ${reply.status}`);
  }
}

// A browser drops the path segments "." and "..", so those ids get the prefix %FF, which the API ignores.
const inPath = (id) => (id === "." || id === ".." ? "%FF" : "") + encodeURIComponent(id);

// about gets a route of one video, author or user, such as about("users", id, "/history").
export const about = (kind, id, rest = "") => get(`${kind}/${inPath(id)}${rest}`);

// poll runs step now, and again pause ms after each run, until signal aborts. It stops while the tab is hidden.
export async function poll(signal, pause, step) {
  while (!signal.aborted) {
    await step();
    await new Promise((resolve) => setTimeout(resolve, pause));
    if (document.hidden) await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
  }
}
