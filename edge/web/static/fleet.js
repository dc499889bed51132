// Every unit of a fleet, those in trouble first.

import { alarmWords } from "./alarm.js";
import { el, empty, figure, refill } from "./dom.js";
import { rates, tallied } from "./rates.js";
import { loadWords, named, t, whole, word } from "./text.js";

const ORDER = ["fault", "offline", "silent", "paused", "starting", "stopped", "running"];
const GONE = ["offline", "silent"];
const BACKLOG_ITEMS = 5000; // a busy line always has a second's worth on its way

await loadWords("station"); // for its alarms

export const makers = { fleet: fleetView };

function head({ site, unit, state, recipe, pack, lot, replay, on_trial: onTrial, alarms }) {
  const facts = [named(recipe ?? pack ?? ""), lot && t("fleetLot", { name: lot }), replay && t("replay"), onTrial && t("onTrial")];
  return [
    el("div", { class: "row" }, el("h2", {}, site === "default" ? unit : `${site} / ${unit}`), el("b", {}, word("states", state))),
    el("p", { class: "muted" }, facts.filter(Boolean).join(" · ")),
    GONE.includes(state)
      ? el("p", {}, t("unitGone"))
      : alarms.map((alarm) => el("div", { class: `note ${alarm.fault ? "fault" : ""}` }, alarmWords({ ...alarm, id: [site, unit, alarm.code].join("/") }))),
  ];
}

function figures({ rates: minute, backlog, temperature_c: celsius }) {
  if (!minute) return [];
  const { rate, ejected, unsure } = rates(tallied(minute, minute.seconds));
  return [
    figure(t("fleetRate"), rate),
    figure(t("fleetEjected"), ejected),
    figure(t("unsure"), unsure),
    celsius !== null && figure("°C", whole(celsius)),
    backlog > BACKLOG_ITEMS && figure(t("backlog"), whole(backlog), "doubt"),
  ];
}

function fleetView() {
  const [counts, list] = ["counts", "units"].map((name) => el("div", { class: name }));
  const node = el("div", { class: "stack" }, counts, list);
  let cards = new Map();

  function update({ units, alarms }) {
    node.classList.toggle("unheard", alarms.length > 0);
    if (!units) return refill(list, null, () => empty("line", t("listening")));
    const tally = ORDER.map((state) => [state, units.filter((unit) => unit.state === state).length]).filter(([, count]) => count);
    refill(counts, tally, () => tally.map(([state, count]) => el("b", { "data-state": state }, `${word("states", state)} ${count}`)));
    const blank = () => el("section", { class: "card" }, el("div", { class: "stack" }), el("div", { class: "figures" }));
    const drawn = units.map((unit) => {
      const key = `${unit.site}/${unit.unit}`;
      const card = cards.get(key) ?? blank();
      card.dataset.state = unit.state;
      refill(card.firstChild, { ...unit, rates: 0, backlog: 0, temperature_c: 0 }, () => head(unit));
      refill(card.lastChild, unit, () => figures(unit));
      return [key, card];
    });
    cards = new Map(drawn);
    refill(list, [...cards.keys()], () => (units.length ? [...cards.values()] : empty("line", t("noUnits"))));
  }

  return { node, update };
}
