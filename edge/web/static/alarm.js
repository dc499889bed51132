// An alarm in an operator's words: what is wrong, and what to do. The unit's own are for whoever is called in.

import { el } from "./dom.js";
import { cause, t, word } from "./text.js";

const opened = new Set(); // the codes whose details stay open while their figures change

export function alarmWords(alarm) {
  const { code, message } = alarm;
  const ontoggle = (event) => opened[event.target.open ? "add" : "delete"](alarm.id ?? code);
  return [
    el("b", {}, word("alarms", code, t("otherAlarm", { code }))),
    " ",
    el("span", { class: "advice" }, cause(alarm) ?? word("advice", code, t("callForHelp"))),
    el(
      "details",
      { open: opened.has(alarm.id ?? code), ontoggle },
      el("summary", {}, t("details")),
      el("span", { lang: "en" }, `${code}: ${message}`),
    ),
  ];
}
