// Starting and ending lots, and their totals.

import { action, get, post } from "./api.js";
import { bars, button, colour, download, el, empty, fill, refill } from "./dom.js";
import { named, t, when } from "./text.js";

export function lotsView(about) {
  const [control, totals, past] = ["stack", "stack", "lots"].map((name) => el("div", { class: name }));
  let lineLabels = [];
  let openId;

  /** An unsure item has no grade yet, so it is counted apart. */
  function rows(lot) {
    const merged = new Map();
    const mixed = new Set(lot.totals.map((total) => total.product)).size > 1;
    for (const { product, label, unsure, items } of lot.totals) {
      const labels = about.products?.find((each) => each.name === product)?.labels ?? lineLabels;
      const name = (mixed ? `${named(product)} · ` : "") + (unsure ? t("unsure") : named(label));
      const count = items + (merged.get(name)?.count ?? 0);
      merged.set(name, { name, count, colour: unsure ? "var(--doubt)" : colour(labels, label) });
    }
    return [...merged.values()];
  }

  const summary = (lot) => [
    el("div", { class: "row" }, el("h2", {}, lot.name), el("b", { class: "count" }, t("items", { count: lot.items }))),
    el("p", { class: "muted" }, `${when(lot.started)} – ${lot.ended ? when(lot.ended) : t("open")}`),
    lot.replay && el("span", { class: "tag plain" }, t("replay")),
    !lot.fully_inspected && el("span", { class: "tag doubt" }, t("notInspected")),
    lot.items > 0 && bars(rows(lot)),
  ];

  const load = action(async () => {
    const ended = (await get("lots")).filter((lot) => lot.ended);
    const card = (lot) => el("section", { class: "card" }, summary(lot));
    fill(past, ended.length ? ended.map(card) : empty("lots", t("noLots")));
  });

  const name = el("input", { id: "lot-name", maxlength: 100, placeholder: t("lotName"), "aria-label": t("lotName") });
  const start = action(async () => {
    draw(await post("lots/start", { name: name.value.trim() || when(Date.now()) }));
    name.value = "";
  });
  const end = action(async () => {
    await post("lots/end", { id: openId });
    draw(null);
  });
  const form = el(
    "form",
    { class: "row", onsubmit: (event) => (event.preventDefault(), start()) },
    name,
    el("button", { class: "lead", id: "start-lot" }, t("startLot")),
  );

  function draw(lot) {
    refill(totals, lot, () => (lot ? summary(lot) : [el("h2", {}, t("noLot")), el("p", { class: "muted" }, t("lotHelp"))]));
    refill(control, Boolean(lot), () => (lot ? button(t("endLot"), end, { id: "end-lot" }) : form));
    if (openId && openId !== lot?.id) load();
    openId = lot?.id;
  }

  function update(state) {
    lineLabels = state.labels ?? [];
    draw(state.lot);
  }

  const heading = el("div", { class: "toolbar" }, el("h3", {}, t("earlierLots")), download(t("csv"), "/api/lots.csv"));
  const node = el("div", { class: "stack" }, el("section", { class: "card", id: "lot" }, totals, control), heading, past);
  return { node, update, opened: load };
}
