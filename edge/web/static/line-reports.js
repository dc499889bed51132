// A day's shifts, and the report of a shift or a lot.

import { get, keptFresh } from "./api.js";
import { button, download, el, empty, figure, fill, refill } from "./dom.js";
import { clockTime, language, t, when, whole, zone } from "./text.js";

const FRESH_S = 10;

const reportOf = (startS, endS) => `#report/start=${startS}&end=${endS}`;

export function shiftsView(about, now) {
  const list = el("div", { class: "lots" });
  const day = el("input", { type: "date", min: "2000-01-01", max: "2199-12-31", "aria-label": t("day") });
  let chosen = ""; // today, whichever day that has become

  const card = (title, note, href) =>
    el("a", { class: "card button shift", href }, el("h2", {}, title), el("span", { class: "muted" }, note));
  const shiftCard = ({ start_s: startS, end_s: endS, items, current }) =>
    card(
      `${clockTime(1000 * startS)} – ${clockTime(1000 * endS)}`,
      [current ? t("currentShift") : when(1000 * startS, { time: false }), t("items", { count: whole(items) })].join(" · "),
      reportOf(startS, endS),
    );

  const reload = keptFresh(list, async () => {
    const found = await get(`shifts?zone=${zone}${chosen && `&day=${chosen}`}`);
    if (!chosen && document.activeElement !== day) day.value = found.day;
    refill(list, found, () =>
      found.shifts.length
        ? [...found.shifts.map(shiftCard), card(t("wholeDay"), when(1000 * found.span_s[0], { time: false }), reportOf(...found.span_s))]
        : empty("history", t("noShifts")),
    );
  });

  function update(state) {
    now = state;
    reload([chosen, Math.floor(state.at_s / FRESH_S)]);
  }

  day.onchange = () => day.checkValidity() && ((chosen = day.value), update(now));
  const tools = el("div", { class: "toolbar" }, el("h3", {}, t("shiftReports")), day);
  return { node: el("div", { class: "stack" }, tools, list), update, symbol: "history" };
}

function table({ key, title, heading, rows, note }) {
  const line = (tag, cells) => el("tr", {}, cells.map((cell) => el(tag, {}, cell)));
  return el(
    "section",
    { id: `report-${key}` },
    el("h3", {}, title),
    rows.length > 0 &&
      el("div", { class: "scrolls" }, el("table", {}, el("thead", {}, line("th", heading)), el("tbody", {}, rows.map((row) => line("td", row))))),
    note && el("p", { class: "muted" }, note),
  );
}

const drawn = ({ title, warnings, facts, headline, parts }) => [
  el("h1", {}, title),
  warnings.map((text) => el("p", { class: "tag doubt" }, text)),
  el("dl", {}, facts.map(([name, value]) => el("div", {}, el("dt", {}, name), el("dd", {}, value)))),
  el("div", { class: "figures" }, headline.map(([name, value]) => figure(name, value))),
  parts.map(table),
];

export function reportView(about, now) {
  const [tools, paper] = [el("div", { class: "toolbar" }), el("article", { class: "card report" })];
  let [query, visits] = ["", 0];

  const reload = keptFresh(paper, async () => {
    const asked = query;
    const sheet = await get(`report?${asked}`).catch((error) => (error.status === 400 ? { error: error.message } : Promise.reject(error)));
    if (asked === query) refill(paper, sheet, () => (sheet.error ? empty("warning", sheet.error) : drawn(sheet)));
  });

  function update(state) {
    now = state;
    reload([visits, state.lot?.id, Math.floor(state.at_s / FRESH_S)]);
  }

  function opened(which = "") {
    [query, visits] = [`${new URLSearchParams(which)}&zone=${zone}&language=${language}`, visits + 1];
    refill(paper, null, () => []);
    fill(
      tools,
      el("a", { class: "button", href: which.startsWith("lot") ? "#lots" : "#shifts" }, t("back")),
      button(t("print"), () => print(), { class: "lead", id: "print" }),
      download(t("spreadsheet"), `/api/report.xlsx?${query}`),
    );
  }

  return { node: el("div", { class: "stack paper" }, tools, paper), update, opened, unlisted: true };
}
