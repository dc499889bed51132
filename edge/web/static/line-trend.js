// The shift so far, a minute at a time.

import { el, svg } from "./dom.js";
import { clockTime, t } from "./text.js";

const LEAST_SPAN_S = 20 * 60;
const LEAST_SECONDS = 3; // of a minute that has just begun, before it has a rate

/** 1, 2 or 5 times a power of ten. */
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * [1, 2, 5, 10].find((step) => step * power >= value);
}

export function trendCharts({ start_s: shiftS, end_s: endS, now_s: nowS, minutes }) {
  const fromS = minutes[0]?.start_s ?? Math.max(shiftS, nowS - (nowS % 60));
  const spanS = Math.max(LEAST_SPAN_S, 60 * Math.ceil((nowS - fromS) / 60));
  const column = (startS, top, height) => `M${startS - fromS} ${top}h60v${height}h-60z`;
  const known = new Map(minutes.map((minute) => [minute.start_s, minute]));
  let down = "";
  for (let atS = fromS; atS < nowS; atS += 60) {
    const minute = known.get(atS);
    if (minute ? minute.seconds - minute.running_s >= 1 : nowS - atS > 60) down += column(atS, 0, 1);
  }

  function chart(key, unit, valueOf) {
    const points = minutes.map((minute) => [minute.start_s, valueOf(minute)]).filter(([, value]) => value > 0);
    const top = roundUp(Math.max(1, ...points.map(([, value]) => value)));
    const filled = points.map(([atS, value]) => column(atS, 1 - value / top, value / top)).join("");
    const attributes = { viewBox: `0 0 ${spanS} 1`, preserveAspectRatio: "none", role: "img", "aria-label": t(key) };
    return el(
      "div",
      { class: `chart ${key}` },
      el("div", { class: "row" }, el("span", {}, t(`${key}Trend`)), el("small", {}, `0–${top}${unit}`)),
      svg("svg", attributes, svg("path", { class: "down", d: down }), svg("path", { class: "values", d: filled })),
    );
  }

  const time = (atS) => clockTime(1000 * atS);
  return [
    el("h3", {}, t("thisShift", { from: time(shiftS), to: time(endS) })),
    chart("rate", "", (minute) => minute.seconds >= LEAST_SECONDS && minute.items / minute.seconds),
    chart("ejected", "%", (minute) => (100 * minute.ejected) / minute.items),
    el(
      "div",
      { class: "row" },
      el("small", {}, time(fromS)),
      down && el("small", { class: "legend" }, t("downtime")),
      el("small", {}, time(fromS + spanS)),
    ),
  ];
}
