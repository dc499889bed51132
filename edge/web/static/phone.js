// What is this phone's own: who holds it, and the lot that it works in.

import { action, newId, post } from "./api.js";
import { button, closeDialog, el, icon, openDialog, refill } from "./dom.js";
import { t } from "./text.js";

export const NO_LOT = "";
const NEWS_LAG_MS = 3000; // a state that was already on its way may lack a lot that has just been chosen

let chosen = JSON.parse(localStorage.lot ?? "null"); // {id, name}
let chosenMs = -Infinity;
let drawChoices; // of the latest dialog, which may be waiting for a lot that another phone is starting
export let openLots = [];

export function hearLots(state) {
  openLots = state.open_lots;
  drawChoices?.();
}

export function workIn(lot) {
  [chosen, chosenMs] = [lot && { id: lot.id, name: lot.name }, performance.now()];
  localStorage.lot = JSON.stringify(chosen);
}

/** Null if someone must choose: photos never go into a lot, or past one, by a guess. */
export function myLot() {
  if (!chosen) return openLots.length ? null : NO_LOT;
  const open = openLots.some((lot) => lot.id === chosen.id) || performance.now() - chosenMs < NEWS_LAG_MS;
  return open || chosen.id === NO_LOT ? chosen.id : null;
}

export const lotName = (id) => openLots.find((lot) => lot.id === id)?.name ?? t("noLotName");

export function who() {
  localStorage.phone ??= t("phoneName", { code: newId().slice(0, 4).toUpperCase() });
  return localStorage.person || localStorage.phone;
}

export function nameInput() {
  who();
  const oninput = (event) => (localStorage.person = event.target.value.trim());
  const input = el("input", { maxlength: 40, placeholder: localStorage.phone, value: localStorage.person, oninput });
  return el("label", { class: "named" }, el("span", {}, t("yourName")), input);
}

/** The lot that it starts becomes this phone's. */
export function newLotForm(onStarted) {
  let id = newId(); // kept until it is answered, so that a retry starts no second lot
  const name = el("input", { maxlength: 100, required: true, placeholder: t("supplierOrLot"), "aria-label": t("lotName") });
  const problem = el("p", { class: "problem", role: "alert" });
  name.oninput = () => ((id = newId()), (problem.textContent = ""));
  const start = action(async () => {
    try {
      workIn(await post("lots/start", { name: name.value, id }));
    } catch (error) {
      return (problem.textContent = error.message);
    }
    name.value = "";
    name.oninput();
    name.blur();
    onStarted();
  });
  const onsubmit = (event) => (event.preventDefault(), start());
  return el("form", { class: "new-lot", onsubmit }, el("div", { class: "row" }, name, el("button", { class: "lead" }, t("startLot"))), problem);
}

export function chooseLot(onChosen) {
  const done = () => (closeDialog(), onChosen());
  const choice = (lot) => button(lot.name, () => (workIn(lot), done()), { "aria-pressed": lot.id === chosen?.id });
  const choices = el("div", { class: "stack" });
  drawChoices = () => {
    const lots = [...openLots.map(({ id, name }) => ({ id, name })), { id: NO_LOT, name: t("noLotName") }];
    refill(choices, lots, () => lots.map(choice));
  };
  drawChoices();
  const ended = chosen && myLot() === null && el("p", { class: "problem" }, t("myLotEnded", { name: chosen.name }));
  openDialog(t("whichLot"), t("close"), el("div", { class: "stack form" }, ended, choices, newLotForm(done), nameInput()));
}

/** Always in view while grading. */
export function lotBar(onChosen) {
  const node = button("", () => chooseLot(onChosen), { id: "my-lot" });
  function draw() {
    const id = myLot();
    const items = openLots.find((lot) => lot.id === id)?.items ?? 0;
    const text = id ? chosen.name : id === NO_LOT ? t("notInLot") : chosen ? t("myLotEnded", chosen) : t("chooseLot");
    node.classList.toggle("doubt", !id);
    refill(node, [text, items], () => [icon("lots"), el("b", {}, text), id && el("span", {}, t("items", { count: items })), icon("next")]);
  }
  return { node, draw };
}
