// A running line.

import { action, get, post } from "./api.js";
import { bars, button, colour, el, figure, refill } from "./dom.js";
import { lotsView } from "./lots.js";
import { livePicture } from "./picture.js";
import { named, percent, t, word } from "./text.js";

const RATE_OVER_S = 5; // on a slow belt, most seconds have no item

export const makers = { line: lineView, lots: lotsView };

function lineView() {
  let labels = [];
  let recent = [];
  const [status, figures, counts] = ["row status", "figures", "card"].map((name) => el("div", { class: name }));
  const order = (name) =>
    action(async () => {
      await post(name, {}, { once: false });
      update(await get("state"));
    });
  const [pause, resume] = ["pause", "resume"].map((name) =>
    button(t(name), order(name), { id: name, symbol: name, class: name === "resume" && "lead" }),
  );
  const node = el(
    "div",
    { class: "line" },
    el("section", { class: "card control" }, status, el("div", { class: "row" }, pause, resume)),
    el("div", { class: "stage" }, livePicture(() => labels).node),
    el("div", { class: "side" }, figures, counts),
  );

  function rates(stats) {
    const ejected = Object.values(stats.ejected).reduce((sum, count) => sum + count, 0);
    const late = stats.late_pulses + stats.missed_pulses;
    const whole = (value) => Math.round(value).toLocaleString();
    const age = (each) => stats.running_s - each.running_s;
    recent = [...recent.filter((each) => age(each) > 0 && age(each) < RATE_OVER_S + 0.5), stats];
    const rate = recent.length > 1 ? (stats.items - recent[0].items) / age(recent[0]) : stats.items_per_s;
    return [
      figure(t("rate"), rate < 10 ? rate.toFixed(1) : whole(rate)),
      figure(t("sorted"), whole(stats.items)),
      figure(t("ejected"), percent(ejected / (stats.items || 1), 1)),
      figure(t("unsure"), percent(stats.unsure / (stats.items || 1), 1)),
      figure(t("speed"), whole(stats.speed_mm_s)),
      figure(t("latePulses"), whole(late), late ? "doubt" : ""),
      figure(t("unseen"), whole(stats.unseen_mm), stats.unseen_mm ? "doubt" : ""),
      figure(t("latency"), whole(stats.latency_ms)),
    ];
  }

  function update({ state, stats, product, labels: known }) {
    labels = known;
    const counted = new Map(Object.entries(stats?.labels ?? {}));
    const row = (label) => ({ name: named(label), count: counted.get(label) ?? 0, colour: colour(labels, label) });
    refill(status, [state, product, stats?.replay], () => [
      el("h2", { id: "state", class: state }, word("states", state)),
      el("span", { class: "muted" }, named(product)),
      stats?.replay && el("span", { class: "tag plain" }, t("replay")),
    ]);
    refill(figures, stats, () => stats && rates(stats));
    refill(counts, [labels, stats?.labels], () => [el("h3", {}, t("byGrade")), bars(labels.map(row))]);
    // A fault hides whether the line is also paused, so both stay on.
    pause.disabled = state === "paused";
    resume.disabled = state === "running";
  }

  return { node, update };
}
