// Talking to the unit.

import { toast } from "./dom.js";
import { t } from "./text.js";

const POLL_TIMEOUT_MS = 4000;

/** Throws an Error whose message is for the operator, with a `status` if the unit answered. */
export async function request(path, options = {}) {
  const response = await fetch(`/api/${path}`, options).catch(() => {
    throw new Error(t("offline"));
  });
  if (response.ok) return response;
  const { error } = await response.json().catch(() => ({ error: response.statusText }));
  throw Object.assign(new Error(t("failed", { error })), { status: response.status });
}

export const get = async (path, options) => (await request(path, options)).json();

export const post = (path, body = {}) =>
  get(path, { method: "POST", body: body instanceof FormData ? body : JSON.stringify(body) });

/** Wraps a handler so that its failure is shown, and a double tap does it once. */
export function action(handler) {
  let busy = false;
  return async (...args) => {
    if (busy) return;
    busy = true;
    try {
      await handler(...args);
    } catch (error) {
      toast(error.message);
    } finally {
      busy = false;
    }
  };
}

/** Asks again `everyMs` after each answer, so a slow link is never piled on. A hidden page asks nothing. */
export async function poll(path, everyMs, { wanted = () => true, use, failed }) {
  for (;;) {
    if (!document.hidden && wanted()) {
      const stop = new AbortController();
      const timer = setTimeout(() => stop.abort(), POLL_TIMEOUT_MS);
      await get(path, { signal: stop.signal }).then(use).catch(failed);
      clearTimeout(timer);
    }
    await new Promise((resolve) => setTimeout(resolve, everyMs));
  }
}
