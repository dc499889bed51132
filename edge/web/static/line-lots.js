// Starting and ending a line's lots, and their cards.

import { action, get, keptFresh, newId, post } from "./api.js";
import { button, closeDialog, download, el, empty, figure, openDialog, refill } from "./dom.js";
import { productName } from "./products.js";
import { duration, percent, t, when, whole, word } from "./text.js";

const PAGE_LOTS = 20;
const OPEN_LOT_EVERY_S = 3;

const ejected = ({ totals }) =>
  totals
    .filter(({ outcome, ejector }) => (outcome ? ["ejected", "offered"].includes(outcome) : ejector))
    .reduce((sum, total) => sum + total.items, 0);

const belt = (lengthMm) => t("beltM", { metres: (lengthMm / 1000).toFixed(lengthMm < 100_000 ? 2 : 0) });

const reportOf = (lot) => `#report/lot=${lot.id}`;

export function lotControl(refresh) {
  const [what, control] = ["what", "control"].map((name) => el("div", { class: name }));
  const name = el("input", { id: "lot-name", maxlength: 100, placeholder: t("lotName"), "aria-label": t("lotName") });
  let nextId = newId(); // the same until that lot exists, so that asking again opens no other

  function started() {
    [nextId, name.value] = [newId(), ""];
  }

  const start = action(async () => {
    await post("lots/start", { id: nextId, name: name.value.trim() || when(Date.now()) }, { once: false });
    started();
    await refresh();
  });
  const end = action(async (lot) => {
    await post("lots/end", { id: lot.id }, { once: false });
    await refresh();
    closeDialog();
  });
  const onsubmit = (event) => (event.preventDefault(), start());
  const form = el("form", { class: "row", onsubmit }, name, el("button", { class: "lead", id: "start-lot" }, t("startLot")));

  function confirmEnd(lot) {
    const yes = button(t("yesEnd"), () => end(lot), { class: "lead", id: "confirm" });
    const body = el("div", { class: "stack ask" }, el("p", {}, t("endHelp")), yes, button(t("cancel"), closeDialog));
    openDialog(t("endQuestion", { name: lot.name }), t("close"), body);
  }

  function update({ lot }) {
    if (lot?.id === nextId) started();
    refill(what, lot && [lot.name, lot.items, lot.fully_inspected, lot.uninspected_mm], () => [
      el("h3", {}, lot ? t("lotSoFar", { items: whole(lot.items), ejected: whole(ejected(lot)) }) : t("lot")),
      el("h2", {}, lot?.name ?? t("noLot")),
      lot && !lot.fully_inspected && el("span", { class: "tag doubt" }, t("notInspected"), lot.uninspected_mm > 0 && ` · ${belt(lot.uninspected_mm)}`),
    ]);
    refill(control, lot?.id, () =>
      lot
        ? [el("a", { class: "button", href: reportOf(lot) }, t("report")), button(t("endLot"), () => confirmEnd(lot), { id: "end-lot" })]
        : form,
    );
  }

  return { node: el("section", { class: "card", id: "lot" }, what, control), update };
}

function lapse({ cause, seconds, belt_mm: beltMm, items }) {
  const amounts = [
    seconds > 0 && duration(seconds),
    beltMm > 0 && belt(beltMm),
    items > 0 && t("items", { count: whole(items) }),
  ];
  return el("li", {}, [word("lapses", cause, word("alarms", cause)), ...amounts].filter(Boolean).join(" · "));
}

function summary(lot) {
  const recipes = new Set([lot.recipe, ...(lot.changes ?? []).map(({ changed }) => changed.recipe)].filter(Boolean));
  const span = `${when(lot.started)} – ${lot.ended ? when(lot.ended) : t("open")}`;
  return [
    el("h2", {}, lot.name),
    el("p", { class: "muted" }, [span, ...[...recipes].map(productName)].join(" · ")),
    lot.replay && el("span", { class: "tag plain" }, t("replay")),
    el(
      "div",
      { class: "figures" },
      figure(t("lotItems"), whole(lot.items)),
      figure(t("lotEjected"), whole(ejected(lot))),
      lot.yield !== null && figure(t("yield"), percent(lot.yield, 1)),
      lot.kg !== null && figure(t("kgIn"), lot.kg < 100 ? lot.kg.toFixed(2) : whole(lot.kg)),
    ),
    !lot.fully_inspected && el("div", { class: "lapses" }, el("b", {}, t("notInspected")), el("ul", {}, lot.lapses.map(lapse))),
  ];
}

export function lotsView(about, now, refresh) {
  const [list, footer] = ["lots", "footer"].map((name) => el("div", { class: name }));
  const control = lotControl(refresh);
  const search = el("input", { type: "search", maxlength: 100, placeholder: t("findLot"), "aria-label": t("findLot") });
  let before = null; // the lot after which the list starts

  function turnTo(id) {
    before = id;
    update(now);
  }

  const reload = keptFresh(list, async () => {
    const lots = await get(`lots?${new URLSearchParams({ named: search.value.trim(), ...(before && { before }) })}`);
    const card = (lot) => el("section", { class: "card" }, el("div", { class: "stack" }), el("a", { class: "button", href: reportOf(lot) }, t("report")));
    refill(list, lots.map((lot) => lot.id), () => (lots.length ? lots.map(card) : empty("lots", t("noLotFound"))));
    lots.forEach((lot, index) => refill(list.children[index].firstChild, lot, () => summary(lot)));
    const last = lots[PAGE_LOTS - 1]?.id;
    refill(footer, [before, last], () => [
      before && button(t("newest"), () => turnTo(null)),
      last && button(t("more"), () => (turnTo(last), scrollTo(0, 0))),
    ]);
  });

  function update(state) {
    now = state;
    control.update(state);
    reload([before, search.value, state.lot?.id, Math.floor(state.at_s / OPEN_LOT_EVERY_S)]);
  }

  search.oninput = () => turnTo(null);
  const tools = el("div", { class: "toolbar" }, search, download(t("csv"), "/api/lots.csv"));
  return { node: el("div", { class: "stack" }, control.node, tools, list, footer), update };
}
