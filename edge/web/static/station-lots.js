// A hand-fed unit's lots: several open at once, and a search of those that have ended.

import { action, get, keptFresh, post } from "./api.js";
import { button, closeDialog, download, el, empty, openDialog, refill } from "./dom.js";
import { forReader, showPhotosOf } from "./history.js";
import { pager, placeRows } from "./pager.js";
import { myLot, newLotForm, workIn } from "./phone.js";
import { totalsByProduct } from "./products.js";
import { language, t } from "./text.js";

const DATES = new Intl.DateTimeFormat(language, { dateStyle: "medium", timeStyle: "short", hourCycle: "h23" });

/** A unit with no network may have set its clock back in between. */
const span = (started, ended) =>
  ended >= started
    ? DATES.formatRange(new Date(started), new Date(ended))
    : `${DATES.format(new Date(started))} – ${ended ? DATES.format(new Date(ended)) : t("open")}`;

export function stationLotsView() {
  const [open, ended, none, tools] = ["lots open", "lots ended", "", "toolbar"].map((name) => el("div", { class: name }));
  const pages = pager(() => reload());
  const search = (attributes) => el("input", { ...attributes, oninput: () => (pages.reset(), reload()) });
  const name = search({ type: "search", placeholder: t("findLot"), "aria-label": t("findLot") });
  const day = search({ type: "date", "aria-label": t("findDay") });
  let version;
  let lots = new Map(); // those that are shown, by id

  function confirmEnd(id) {
    const lot = lots.get(id);
    const unsure = lot.totals.reduce((sum, total) => sum + total.items * total.unsure, 0);
    const end = action(async () => {
      const mine = myLot() === id;
      await post("lots/end", { id });
      if (mine) workIn(null);
      closeDialog();
    });
    const parts = [
      el("p", {}, t("endHelp")),
      unsure > 0 && el("p", { class: "problem" }, t("endUnsure", { count: unsure })),
      el("div", { class: "choices" }, button(t("cancel"), closeDialog), button(t("endYes"), end, { class: "lead" })),
    ];
    openDialog(t("endAsk", lot), t("close"), el("div", { class: "stack form" }, parts));
  }

  /** Its totals are drawn apart, so that its buttons stay put while they change. */
  function card({ id, name, started, ended, mine }) {
    const work = () => (workIn({ id, name }), reload());
    const reopen = action(() => post("lots/reopen", { id }));
    return el(
      "section",
      { class: "card lot", "data-id": id },
      el("div", { class: "row" }, el("h2", {}, name), el("b", { class: "count" })),
      el("p", { class: "muted" }, span(started, ended)),
      mine && el("span", { class: "tag" }, t("myLot")),
      el("div", { class: "stack totals" }),
      el(
        "div",
        { class: "choices" },
        el("a", { class: "button", href: `/api/lots/${id}/sheet?${forReader()}` }, t("sheet")),
        button(t("photos"), () => showPhotosOf({ id, name })),
        !ended && !mine && button(t("workHere"), work),
        ended ? button(t("reopen"), reopen) : button(t("endLot"), () => confirmEnd(id)),
      ),
    );
  }

  function draw(parent, shown) {
    placeRows(parent, shown.map(({ id, name, started, ended }) => ({ id, name, started, ended, mine: !ended && id === myLot() })), card);
    for (const node of parent.children) {
      const { items, totals } = lots.get(node.dataset.id);
      node.querySelector(".count").textContent = t("items", { count: items });
      refill(node.querySelector(".totals"), totals, () => totalsByProduct(totals, (text) => el("h3", {}, text)));
    }
  }

  /** The day is this phone's. */
  function sought() {
    const from = new Date(`${day.value}T00:00`);
    const until = new Date(new Date(from).setDate(from.getDate() + 1));
    return { name: name.value, ...(!isNaN(from) && { since: from.toISOString(), until: until.toISOString() }) };
  }

  const query = () => `${new URLSearchParams({ ...sought(), ...pages.query() })}`;
  const heading = el("h3", {}, t("earlierLots"));
  const lists = el("div", { class: "stack" }, open, heading, el("div", { class: "row filters" }, name, day), ended, none, pages.node, tools);

  const refresh = keptFresh(lists, async () => {
    const asked = query();
    const found = await get(`lots/find?${asked}`);
    if (asked !== query()) return;
    lots = new Map([...found.open, ...found.ended].map((lot) => [lot.id, lot]));
    draw(open, found.open.reverse());
    draw(ended, found.ended);
    const nothing = !found.ended.length && t(name.value || day.value ? "noMatch" : "noLots");
    refill(none, nothing, () => nothing && empty("lots", nothing));
    refill(tools, [nothing, sought()], () => !nothing && download(t("totalsFile"), `/api/totals.csv?${forReader(sought())}`));
    pages.draw(found.more && found.ended.at(-1).id);
  });

  const reload = () => refresh([version, query(), myLot()]);
  const form = el("section", { class: "card", id: "new-lot" }, newLotForm(reload));
  return { node: el("div", { class: "stack" }, form, lists), update: (state) => ((version = state.version), reload()), opened: reload };
}
