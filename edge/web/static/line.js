// A line's tabs, and its main screen: the state first, then alarms, the last minute and the shift.

import { action, get, keptFresh, post } from "./api.js";
import { bars, button, colour, el, figure, icon, refill } from "./dom.js";
import { alarmsView, standingAlarms } from "./line-alarms.js";
import { galleryView } from "./line-gallery.js";
import { recipeCard } from "./line-recipe.js";
import { reportView, shiftsView } from "./line-reports.js";
import { trendCharts } from "./line-trend.js";
import { lotControl, lotsView } from "./line-lots.js";
import { livePicture } from "./picture.js";
import { gradeName, products } from "./products.js";
import { rates, tallied } from "./rates.js";
import { t, whole, word, zone } from "./text.js";

const JUST_NOW_S = 5; // on a slow belt, most seconds have no item
const STUCK_S = 5; // without new statistics, which come every second
const TREND_EVERY_S = 10;
const BLIND = ["camera", "inference", "stalled"]; // faults under which no new picture comes
const SYMBOLS = { running: "resume", paused: "pause", starting: "history", stopped: "stop" };

export const makers = { line: lineView, gallery: galleryView, alarms: alarmsView, lots: lotsView, shifts: shiftsView, report: reportView };

function lineView(about, now, refresh) {
  let recent = []; // the statistics of the last few seconds, tallied
  let movedS = now.at_s; // when they last changed
  const [headline, order] = ["headline", "order"].map((name) => el("div", { class: name }));
  const panel = el("section", { class: "state-panel" }, headline, order);
  const [figures, tolerances, since] = ["big", "tolerances", "since"].map((name) => el("div", { class: `figures ${name}` }));
  const [trend, classes] = ["trend", "classes"].map((name) => el("section", { class: `card ${name}` }));
  const view = el("div", { class: "view" }, livePicture(() => now.labels).node);
  const parts = [standingAlarms(refresh), recipeCard(about, refresh), lotControl(refresh)];
  const [alarms, recipe, lot] = parts.map((part) => part.node);
  const node = el("div", { class: "line" }, panel, alarms, figures, tolerances, recipe, lot, trend, classes, view, since);

  const [pause, resume] = ["pause", "resume"].map((name) =>
    action(async () => {
      await post(name, { as_of_s: now.at_s }, { once: false });
      await refresh();
    }),
  );
  const refreshTrend = keptFresh(trend, async () => {
    const shift = await get(`trend?zone=${zone}`);
    refill(trend, shift, () => trendCharts(shift));
  });

  function drawState(state, notes) {
    panel.dataset.state = state;
    refill(headline, [state, notes], () => [
      el("h2", {}, icon(SYMBOLS[state] ?? "warning"), el("span", { id: "state" }, word("states", state))),
      el("p", {}, notes.filter(Boolean).join(" ")),
    ]);
  }

  function drawOrder({ paused, lot }) {
    const [name, deed] = paused ? ["resume", resume] : ["pause", pause];
    refill(order, [paused, lot?.name], () => [
      button(t(name), deed, { id: name, symbol: name }),
      lot && el("small", {}, t("onLot", { name: lot.name })),
    ]);
  }

  function drawFigures({ stats, rates: minute, labels, product }) {
    const [over, latest] = [rates(tallied(minute, minute.seconds)), recent.at(-1)];
    const justNow = rates(latest?.map((value, index) => value - recent[0][index]) ?? []);
    refill(figures, [over, justNow], () =>
      Object.keys(over).map((key) => {
        const tile = figure(t(key === "unsure" ? "unsureShare" : key), over[key], key);
        tile.append(el("small", {}, t("justNow", { value: justNow[key] })));
        return tile;
      }),
    );
    const counted = new Map(Object.entries(minute.labels));
    const row = (label) => ({ name: gradeName(product, label), count: counted.get(label) ?? 0, colour: colour(labels, label) });
    const rows = [...new Set([...labels, ...counted.keys()])].map(row);
    refill(classes, rows, () => [el("h3", {}, t("byGrade")), bars(rows)]);
    const left = ([defects, { left_pct: leftPct, tolerance_pct: allowed, held }]) => {
      const name = defects === "total" ? t("allDefects") : defects.split("+").map((label) => gradeName(product, label)).join(" + ");
      return figure(t("leftIn", { name, allowed }), `${leftPct.toFixed(2)}%`, held ? "" : "doubt");
    };
    refill(tolerances, stats?.tolerances, () => Object.entries(stats?.tolerances ?? {}).map(left));
    const late = stats && stats.late_pulses + stats.missed_pulses;
    refill(since, stats, () => stats && [
      figure(t("speed"), whole(stats.speed_mm_s)),
      figure(t("latency"), whole(stats.latency_ms)),
      figure(t("sorted"), whole(stats.items)),
      figure(t("latePulses"), whole(late), late ? "doubt" : ""),
      figure(t("unseen"), whole(stats.unseen_mm), stats.unseen_mm ? "doubt" : ""),
    ]);
  }

  function update(state) {
    const { stats, paused } = (now = state);
    products.splice(0, Infinity, ...Object.entries(state.words).map(([name, words]) => ({ name, words })));
    if (stats && stats.running_s !== recent.at(-1)?.[0]) {
      const kept = recent.filter(([atS]) => atS < stats.running_s && stats.running_s - atS < JUST_NOW_S + 0.5);
      [recent, movedS] = [[...kept, tallied(stats, stats.running_s)], state.at_s];
    }
    const stuck = stats && state.state !== "stopped" && state.at_s - movedS > STUCK_S;
    const shown = stuck ? "stuck" : state.state;
    drawState(shown, [
      word("meanings", shown, ""),
      shown === "fault" && paused && t("alsoPaused"),
      shown === "running" && stats?.speed_mm_s === 0 && t("beltStands"),
      stats?.replay && t("isReplay"),
    ]);
    drawOrder(state);
    drawFigures(state);
    const idle = stuck || shown === "stopped";
    node.classList.toggle("idle-line", idle);
    view.classList.toggle("old", idle || state.alarms.some(({ code, fault }) => fault && BLIND.includes(code)));
    view.dataset.note = t("notLive");
    for (const part of parts) part.update(state);
    refreshTrend([state.state, Math.floor(state.at_s / TREND_EVERY_S)]);
  }

  return { node, update, lost: (note) => drawState("offline", [word("meanings", "offline"), note]) };
}
