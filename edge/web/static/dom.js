// Building the page. Strings only ever become text nodes, so no name can be markup.

const ICONS = {
  camera: "M3 8h4l2-3h6l2 3h4v11H3zM12 9.5a3.5 3.5 0 1 0 0 7 3.5 3.5 0 0 0 0-7",
  photo: "M4 4h16v16H4zM4 17l5-5 4 4 2.5-2.5L20 18M15.5 8.5v.01",
  grade: "M4 9V4h5M15 4h5v5M20 15v5h-5M9 20H4v-5M9 12.5l2.2 2.2L15.5 10",
  history: "M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18M12 7v5l3 2",
  lots: "M3 7l9-4 9 4v10l-9 4-9-4zM3 7l9 4 9-4M12 11v10",
  line: "M7 13h10a3.5 3.5 0 0 1 0 7H7a3.5 3.5 0 0 1 0-7M6 5h4v4H6zM14 5h4v4h-4z",
  download: "M12 4v11M7 11l5 5 5-5M5 20h14",
  pause: "M8 5v14M16 5v14",
  resume: "M7 5l12 7-12 7z",
  stop: "M6 6h12v12H6z",
  close: "M6 6l12 12M18 6L6 18",
  previous: "M15 5l-7 7 7 7",
  next: "M9 5l7 7-7 7",
  warning: "M12 4l9 16H3zM12 10v4M12 17v.01",
  phone: "M7 3h10v18H7zM11 18h2",
};
// No red or green, which would pass judgement on a label, and no amber, which means unsure.
const COLOURS = ["#ff6ec7", "#22c9dd", "#b48cff", "#c2c930", "#6f95ff", "#c08a5e", "#8fa3b0", "#a23fb8"];
const TOAST_MS = 8000;
const DOUBLE_TAP_MS = 500;

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (name.startsWith("--")) node.style.setProperty(name, value);
    else if (name.startsWith("aria-")) node.setAttribute(name, value);
    else if (value !== false && value != null) node.setAttribute(name, value === true ? "" : value);
  }
  return fill(node, ...children);
}

export const el = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export function fill(node, ...children) {
  node.replaceChildren(...children.flat(3).filter((child) => child || child === 0));
  return node;
}

/** Redraws `node` only when `data` has changed, so that polling takes no button from under a finger. */
export function refill(node, data, draw) {
  const key = JSON.stringify([data]);
  if (node.drawnFrom !== key) fill(node, draw());
  node.drawnFrom = key;
}

export const icon = (name) =>
  svg("svg", { class: "icon", viewBox: "0 0 24 24", "aria-hidden": true }, svg("path", { d: ICONS[name] }));

export const colour = (labels, label) => COLOURS[Math.max(0, labels.indexOf(label)) % COLOURS.length];

export const button = (text, onclick, { symbol, ...attributes } = {}) =>
  el("button", { type: "button", onclick, ...attributes }, symbol && icon(symbol), text);

export const download = (text, href) => el("a", { class: "button", href, download: true }, icon("download"), text);

export const empty = (symbol, text) => el("div", { class: "empty" }, icon(symbol), el("p", {}, text));

export const figure = (title, value, kind = "") =>
  el("div", { class: `figure ${kind}` }, el("span", {}, title), el("b", {}, value));

/** `rows` are {name, count, colour}. */
export function bars(rows) {
  const total = rows.reduce((sum, row) => sum + row.count, 0) || 1;
  const bar = ({ name, count, colour }) =>
    el(
      "div",
      { class: "bar", "--colour": colour, "--share": count / total },
      el("span", {}, name),
      el("b", {}, count.toLocaleString()),
      el("small", {}, `${((100 * count) / total).toFixed(1)}%`),
    );
  return el("div", { class: "bars" }, rows.map(bar));
}

export function toast(text) {
  const node = el("div", { id: "toast", role: "alert" }, text);
  document.querySelector("#toast")?.remove();
  (document.querySelector("dialog[open]") ?? document.body).append(node); // a dialog covers all else
  setTimeout(() => node.remove(), TOAST_MS);
}

/** For a moment, taps on `box` reach nothing, so a double tap's second can't press what has taken a button's place. */
export function shield({ left, top, width, height }) {
  const place = Object.entries({ left, top, width, height }).map(([name, px]) => [`--${name}`, `${px}px`]);
  const node = el("div", { class: "shield", ...Object.fromEntries(place) });
  (document.querySelector("dialog[open]") ?? document.body).append(node);
  setTimeout(() => node.remove(), DOUBLE_TAP_MS);
}

export function openDialog(title, closeText, ...children) {
  const dialog = document.querySelector("dialog");
  const close = button("", () => dialog.close(), { symbol: "close", class: "quiet", "aria-label": closeText });
  fill(dialog, el("div", { class: "row" }, el("h2", {}, title), close), ...children);
  if (!dialog.open) dialog.showModal();
}

export const closeDialog = () => document.querySelector("dialog").close();
