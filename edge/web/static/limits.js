// The buyer's limits, by which a measured share of the skin becomes a grade.

import { action, post } from "./api.js";
import { button, closeDialog, el, openDialog } from "./dom.js";
import { lotName, nameInput, who } from "./phone.js";
import { gradeName, labelsOf } from "./products.js";
import { t } from "./text.js";

const inPercent = (share) => Number((100 * share).toPrecision(10));

/** The range of the grade at `place` in the scale. */
export const band = (limits, place) =>
  place < limits.length ? `≤ ${inPercent(limits[place])}%` : `> ${inPercent(limits.at(-1))}%`;

function editLimits(product, lot, was) {
  const names = labelsOf(product).map((label) => gradeName(product, label));
  const inputs = was.map((limit) => el("input", { inputmode: "decimal", required: true, value: inPercent(limit) }));
  const problem = el("p", { class: "problem", role: "alert" });
  const save = action(async () => {
    const typed = inputs.map((input) => input.value.normalize("NFKC").replace(/[,。]/, ".").replace("%", "").trim());
    const limits = typed.map((text) => (/^\d*\.?\d+$/.test(text) ? Number(`${text}e-2`) : NaN));
    if (!limits.every((limit, place) => limit < 1 && limit > (limits[place - 1] ?? -1))) {
      return (problem.textContent = t("badLimits"));
    }
    await post("lots/limits", { lot, product, limits, was, by: who() }).then(closeDialog, (error) => (problem.textContent = error.message));
  });
  const form = el(
    "form",
    { class: "stack form", onsubmit: (event) => (event.preventDefault(), save()) },
    inputs.map((input, place) => el("label", { class: "named limit" }, el("span", {}, t("limitOf", { grade: names[place] })), input)),
    el("p", { class: "muted" }, t("pastLimits", { grade: names.at(-1) }), " ", lot ? t("limitsRegrade", { name: lotName(lot) }) : t("limitsForNew")),
    nameInput(),
    problem,
    el("button", { class: "lead" }, t("save")),
  );
  openDialog(t("limits"), t("close"), form);
}

export function limitsRow(product, lot, limits) {
  const bands = labelsOf(product).map((label, place) => `${gradeName(product, label)} ${band(limits, place)}`);
  return el(
    "section",
    { class: "card row limits" },
    el("div", {}, el("h3", {}, t("limits")), bands.map((text) => el("p", {}, text))),
    button(t("setLimits"), () => editLimits(product, lot, limits)),
  );
}
