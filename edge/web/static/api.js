// Talking to the unit.

import { el, shield, toast } from "./dom.js";
import { cause, language, t, word } from "./text.js";

const GET_TIMEOUT_MS = 8000;
const POLL_TIMEOUT_MS = 4000;
const POST_TIMEOUT_MS = 15_000;
const UPLOAD_TIMEOUT_MS = 130_000; // a little longer than the unit waits
const SAME_ACTION_MS = 60_000; // after which the same press is a new wish. The same photo never is.

let unanswered; // the latest request that may or may not have been obeyed: {print, id, untilMs}
let sending = 0;
let tapped; // the button whose tap is being handled

/** Throws an Error whose message is for the operator. If the unit answered, it has a `status`, `code` and `detail`. */
async function answer(path, { timeoutMs = GET_TIMEOUT_MS, ...options }, read) {
  const stop = new AbortController();
  const timer = setTimeout(() => stop.abort(), timeoutMs);
  const lost = () => Promise.reject(new Error(options.method ? `${t("offline")} ${t("noAnswer")}` : t("offline")));
  try {
    const response = await fetch(`/api/${path}`, { ...options, signal: stop.signal }).catch(lost);
    if (response.ok) return await read(response).catch(lost);
    const refusal = await response.json().catch(() => ({}));
    const general = word("statuses", response.status, t("failed"));
    const message = cause(refusal) ?? (language === "en" && refusal.error ? `${t("failed")} ${refusal.error}` : general);
    throw Object.assign(new Error(message), { status: response.status, code: refusal.cause_code, detail: refusal.error });
  } finally {
    clearTimeout(timer);
  }
}

export const request = (path, options = {}) =>
  answer(path, { timeoutMs: UPLOAD_TIMEOUT_MS, ...options }, async (response) => response);

export const get = (path, options = {}) => answer(path, options, (response) => response.json());

export const newId = () =>
  [...crypto.getRandomValues(new Uint8Array(8))].map((byte) => byte.toString(16).padStart(2, "0")).join("");

const fingerprint = (path, body) =>
  JSON.stringify([path, body instanceof FormData ? [...body] : body], (_, value) =>
    value instanceof File ? [value.name, value.size, value.lastModified] : value,
  );

/**
 * Sent again after a lost reply, it keeps its id, and the unit repeats its answer and not the deed.
 * `once: false` is for what is harmless to repeat, and `key` is an id that the caller keeps.
 */
export async function post(path, body = {}, { once = true, key } = {}) {
  const [upload, print] = [body instanceof FormData, fingerprint(path, body)];
  const id = key ?? (unanswered?.print === print && Date.now() < unanswered.untilMs ? unanswered.id : newId());
  unanswered = null;
  if (!sending++) document.body.append(el("div", { id: "sending", role: "status" }, t("sending")));
  try {
    return await get(path, {
      method: "POST",
      body: upload ? body : JSON.stringify(body),
      headers: once ? { "idempotency-key": id } : {},
      timeoutMs: upload ? UPLOAD_TIMEOUT_MS : POST_TIMEOUT_MS,
    });
  } catch (error) {
    if (!error.status) unanswered = { print, id, untilMs: upload ? Infinity : Date.now() + SAME_ACTION_MS };
    throw error;
  } finally {
    if (!--sending) document.querySelector("#sending").remove();
  }
}

addEventListener(
  "click",
  (event) => {
    const button = event.isTrusted && event.target.closest("button:not([data-repeats])");
    if (!button) return;
    tapped = { button, box: button.getBoundingClientRect() };
    setTimeout(() => (tapped = null));
  },
  { capture: true },
);
addEventListener("click", (event) => event.isTrusted && tapped && shield(tapped.box));

/** Wraps a handler so that its button shows that it is pending, more taps do nothing, and its failure is shown. */
export function action(handler) {
  let busy = false;
  return async (...args) => {
    if (busy) return;
    busy = true;
    const { button, box } = tapped ?? {};
    button?.classList.add("pending");
    try {
      await handler(...args);
    } catch (error) {
      toast(error.message);
    } finally {
      busy = false;
      button?.classList.remove("pending");
      if (box) shield(box); // an impatient tap may land just as the answer changes the page
    }
  };
}

/** Asks again `everyMs` after each answer, so a slow link is never piled on. A hidden page asks nothing. */
export async function poll(path, everyMs, { wanted = () => true, use, failed }) {
  for (;;) {
    if (!document.hidden && wanted()) await get(path, { timeoutMs: POLL_TIMEOUT_MS }).then(use).catch(failed);
    await new Promise((resolve) => setTimeout(resolve, everyMs));
  }
}

/**
 * Keeps `node` up to date while it is on the page. Call what this returns as often as you like, with anything that
 * changes when the data does: `load` runs if that has changed, or if it failed, and until then `node` looks stale.
 */
export function keptFresh(node, load) {
  let [loaded, wanted, busy] = [];
  return async function refresh(version) {
    wanted = JSON.stringify([version]);
    while (!busy && node.isConnected && loaded !== wanted) {
      const loading = wanted;
      busy = true;
      loaded = await load().then(() => loading, () => null);
      busy = false;
      node.dataset.note = t("outdated");
      node.classList.toggle("outdated", !loaded);
      if (!loaded) return;
    }
  };
}
