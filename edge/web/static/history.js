// Earlier photos, and the exports.

import { action, get } from "./api.js";
import { button, download, el, empty, fill, openDialog, refill } from "./dom.js";
import { refusal, showResult, standing } from "./result.js";
import { named, percent, t, when } from "./text.js";

export function historyView({ products }) {
  const [tools, list, footer] = ["toolbar", "entries", "footer"].map((name) => el("div", { class: name }));
  let entries = [];

  function open(entry) {
    const { photos, card } = showResult(entry, products, drawList);
    const title = [named(entry.product), when(entry.time), entry.lot].filter(Boolean).join(" · ");
    openDialog(title, t("close"), el("div", { class: "pair" }, photos, card));
  }

  function row(entry) {
    const items = standing(entry);
    const corrected = Object.keys(entry.corrected).length > 0;
    const title = items.length > 1 ? t("items", { count: items.length }) : items[0] && named(items[0].label);
    const tag = (text, kind = "") => el("span", { class: `tag ${kind}` }, text);
    return el(
      "button",
      { type: "button", class: "card entry", onclick: () => open(entry) },
      el("img", { src: `/api/history/${entry.id}/small.jpg`, alt: "", loading: "lazy" }),
      el(
        "span",
        { class: "about" },
        el("b", { class: title ? "" : "refused" }, title ?? t("cantGrade")),
        el("small", {}, `${named(entry.product)} · ${when(entry.time)}`),
        !title && el("small", {}, refusal(entry)),
      ),
      corrected
        ? tag(t("corrected"))
        : items.some((item) => item.unsure)
          ? tag(t("unsure"), "doubt")
          : items.length === 1 && tag(percent(items[0].score), "plain"),
    );
  }

  function drawList() {
    fill(list, entries.length ? entries.map(row) : empty("history", t("noHistory")));
  }

  const load = action(async (before) => {
    const page = await get(before ? `history?before=${before}` : "history");
    entries = [...(before ? entries : []), ...page.entries];
    drawList();
    fill(footer, page.more && button(t("more"), () => load(entries.at(-1).id), { id: "more" }));
  });

  function update({ history, corrections }) {
    const [used, most] = [history.used_bytes, history.max_bytes].map((bytes) => Math.ceil(bytes / 1e6));
    refill(tools, [used, corrections], () => [
      el("p", { class: "muted" }, t("used", { used, most })),
      download(t("csv"), "/api/history.csv"),
      corrections > 0 && download(t("training", { count: corrections }), "/api/corrections.zip"),
    ]);
  }

  return { node: el("div", { class: "stack" }, tools, list, footer), update, opened: () => load() };
}
