// Earlier photos, and the exports.

import { action, get, keptFresh } from "./api.js";
import { button, download, el, empty, fill, icon, openDialog, refill } from "./dom.js";
import { pager, placeRows } from "./pager.js";
import { NO_LOT, openLots } from "./phone.js";
import { productName, tally } from "./products.js";
import { numbered, refusal, showResult } from "./result.js";
import { language, t, when, zone } from "./text.js";

let lot = null; // whose photos are shown: {id, name}, or null for all

export const forReader = (query = {}) => `${new URLSearchParams({ ...query, language })}&zone=${zone}`;

export function showPhotosOf(its) {
  lot = its;
  location.hash = "#history";
}

export function historyView() {
  const [tools, list, none] = ["toolbar", "entries", ""].map((name) => el("div", { class: name }));
  const pages = pager(() => reload());
  let [version, opened, lots] = [];
  let unsureOnly = false;

  const onchange = () => filter((lot = lots[select.selectedIndex]));
  const select = el("select", { "aria-label": t("lot"), onchange });
  const toggle = button(t("onlyUnsure"), () => filter((unsureOnly = !unsureOnly)));

  const open = action(async (id) => {
    const entry = await get(`history/${id}`);
    opened = showResult(entry);
    const title = [when(entry.time), entry.by].filter(Boolean).join(" · ");
    openDialog(title, t("close"), el("div", { class: "pair" }, opened.photos, opened.card));
  });

  function row(entry) {
    const rows = tally(entry.product, entry.counts);
    const [items, unsure] = [rows.reduce((sum, each) => sum + each.count, 0), entry.counts.some((each) => each.unsure)];
    const title = items > 1 ? t("items", { count: items }) : (rows[0]?.name ?? t(entry.reason_code ? "cantGrade" : "voided"));
    const tag = (text, kind = "") => el("span", { class: `tag ${kind}` }, text);
    const mark = unsure ? items > 1 && tag(t("unsure"), "doubt") : items > 0 && entry.corrected && tag(t("corrected"));
    return el(
      "button",
      { type: "button", class: `card entry ${items ? "" : "uncounted"}`, onclick: () => open(entry.id) },
      entry.has_photo ? el("img", { src: `/api/history/${entry.id}/small.jpg`, alt: "", loading: "lazy" }) : icon("photo"),
      el(
        "span",
        { class: "about" },
        el("span", { class: "row" }, el("b", {}, title), mark),
        el("small", {}, entry.reason_code ? refusal(entry) : `${productName(entry.product)} · ${entry.lot ?? t("noLotName")}`),
        el("small", {}, `${numbered(entry)} · ${when(entry.time)}`),
      ),
    );
  }

  const ofLot = () => (lot ? { lot: lot.id } : {});
  const query = () => `${new URLSearchParams({ brief: 1, ...ofLot(), ...(unsureOnly && { unsure: 1 }), ...pages.query() })}`;

  const refresh = keptFresh(list, async () => {
    const asked = query();
    const page = await get(`history?${asked}`);
    if (asked !== query()) return;
    const [used, most] = [page.used_bytes, page.max_bytes].map((bytes) => Math.ceil(bytes / 1e6));
    placeRows(list, page.entries, row);
    fill(none, !page.entries.length && empty("history", t(lot || unsureOnly ? "noMatch" : "noHistory")));
    pages.draw(page.more && page.entries.at(-1).id);
    refill(tools, [used, page.corrected, page.crowded, lot], () => [
      download(t("spreadsheet"), `/api/items.csv?${forReader(ofLot())}`),
      page.corrected > 0 && download(t("training", { count: page.corrected }), "/api/corrections.zip"),
      page.crowded && el("p", { class: "problem" }, t("crowded")),
      el("p", { class: "muted" }, t("used", { used, most })),
    ]);
  });

  function reload() {
    const others = lot?.id && !openLots.some((each) => each.id === lot.id) ? [lot] : [];
    lots = [null, ...others, ...openLots.map(({ id, name }) => ({ id, name })), { id: NO_LOT, name: t("noLotName") }];
    refill(select, [lots, lot?.id], () => lots.map((each) => el("option", { selected: each?.id === lot?.id }, each?.name ?? t("allLots"))));
    toggle.setAttribute("aria-pressed", unsureOnly);
    refresh([version, query()]);
  }

  const filter = () => (pages.reset(), reload());

  function update(state) {
    version = state.version;
    if (opened?.card.closest("dialog[open]")) opened.refresh(version);
    reload();
  }

  const node = el("div", { class: "stack" }, el("div", { class: "row filters" }, select, toggle), list, none, pages.node, tools);
  return { node, update, opened: filter };
}
