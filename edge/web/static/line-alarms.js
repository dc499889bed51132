// A line's alarms: those that stand, and all that there have been.

import { alarmWords } from "./alarm.js";
import { action, get, keptFresh, post } from "./api.js";
import { button, el, empty, icon, refill } from "./dom.js";
import { duration, t, when } from "./text.js";

const PAGE_ALARMS = 50;
const LATCHED = ["focus", "unknown_product"]; // the feed stops, and an empty belt can't show that they are mended

const acknowledger = (refresh) =>
  action(async (body) => {
    await post("alarms/acknowledge", body, { once: false });
    await refresh();
  });

function card(alarm, acknowledge, recheck) {
  const { id, raised, cleared, acknowledged, fault } = alarm;
  const lasted = cleared && t("lasted", { time: duration((Date.parse(cleared) - Date.parse(raised)) / 1000) });
  const facts = [t(fault ? "fault" : "warning"), raised && when(raised), lasted || t("stands")];
  return el(
    "section",
    { class: `alarm ${fault ? "fault" : ""} ${cleared ? "cleared" : ""} ${acknowledged ? "seen" : ""}` },
    icon("warning"),
    el("div", {}, alarmWords(alarm), el("small", {}, facts.filter(Boolean).join(" · "))),
    acknowledged
      ? el("small", { class: "acknowledged" }, t("acknowledged", { time: when(acknowledged) }))
      : id && button(t("acknowledge"), () => acknowledge({ id })),
    recheck && fault && LATCHED.includes(alarm.code) && button(t("recheck"), recheck),
  );
}

/** Each keeps its node until it changes, so that another's new figures take no button from under a finger. */
function cardList(node, acknowledge, recheck) {
  let holders = new Map();
  return (alarms, ...after) => {
    holders = new Map(alarms.map(({ id, code }) => [id ?? code, holders.get(id ?? code) ?? el("div")]));
    for (const alarm of alarms) refill(holders.get(alarm.id ?? alarm.code), alarm, () => card(alarm, acknowledge, recheck));
    refill(node, [[...holders.keys()], after.map((each) => each?.textContent)], () => [...holders.values(), ...after]);
  };
}

export function standingAlarms(refresh) {
  const node = el("div", { class: "alarms" });
  let heardS;
  const recheck = action(async () => {
    await post("recheck", { as_of_s: heardS }, { once: false });
    await refresh();
  });
  const draw = cardList(node, acknowledger(refresh), recheck);

  function update({ alarms, standing, unacknowledged, at_s: atS }) {
    heardS = atS;
    const entries = alarms.map((alarm) => {
      const { id, raised, acknowledged } = standing.find((each) => each.code === alarm.code) ?? {};
      return { ...alarm, time: null, id, raised, acknowledged };
    });
    const count = unacknowledged - standing.filter((each) => !each.acknowledged).length;
    const missed = count > 0 && el("a", { class: "button missed", href: "#alarms" }, icon("warning"), t("missedAlarms", { count }));
    draw(entries.sort((a, b) => b.fault - a.fault), missed);
  }

  return { node, update };
}

export function alarmsView(about, now, refresh) {
  const [tools, list, footer] = ["toolbar", "alarms history", "footer"].map((name) => el("div", { class: name }));
  const acknowledge = acknowledger(refresh);
  const draw = cardList(list, acknowledge);
  let most = PAGE_ALARMS;

  const reload = keptFresh(list, async () => {
    const alarms = await get(`alarms?most=${most}`);
    const [latest, waiting] = [alarms[0]?.id, now.unacknowledged > 0];
    draw(alarms, !alarms.length && empty("warning", t("noAlarms")));
    refill(tools, [latest, waiting], () => [
      el("h3", {}, t("alarmHistory")),
      waiting && button(t("acknowledgeAll"), () => acknowledge({ id: latest, and_older: true })),
    ]);
    const more = () => ((most += PAGE_ALARMS), update(now));
    refill(footer, alarms.length === most, () => alarms.length === most && button(t("more"), more));
  });

  function update(state) {
    now = state;
    reload([most, state.standing, state.unacknowledged, state.latest_alarm]);
  }

  return { node: el("div", { class: "stack" }, tools, list, footer), update, symbol: "warning" };
}
