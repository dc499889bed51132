// One photo's result, and correcting it.

import { action, post } from "./api.js";
import { bars, button, colour, el, figure, fill, icon } from "./dom.js";
import { Picture } from "./picture.js";
import { named, percent, t, word } from "./text.js";

/** The items as they stand once corrected. */
export const standing = (entry) =>
  entry.items.map((item, index) =>
    index in entry.corrected ? { ...item, label: entry.corrected[index], unsure: false } : item,
  );

export const otherSideRefused = (entry) => entry.reason?.startsWith("the other side");

export const refusal = (entry) =>
  (otherSideRefused(entry) ? `${t("otherSide")}: ` : "") +
  word("reasons", entry.reason_code, entry.reason).replace("{product}", () => named(entry.product));

function measure([name, value]) {
  const shown = name.endsWith("_ratio") ? percent(value, 1) : Number.isInteger(value) ? value : value.toFixed(2);
  return figure(word("measures", name), shown);
}

function tally(items, labels) {
  const rows = [...new Set(items.map((item) => item.label))].map((label) => ({
    name: named(label),
    count: items.filter((item) => item.label === label).length,
    colour: colour(labels, label),
  }));
  return bars(rows.sort((a, b) => b.count - a.count));
}

/** Returns the picture and the card apart, since the views place them differently. */
export function showResult(entry, products, onCorrected = () => {}) {
  const labels = products.find((product) => product.name === entry.product)?.labels ?? [];
  const picture = new Picture();
  const card = el("section", { class: "card result", "aria-live": "polite" });
  const photos = el("div", { class: "photos" }, picture.node);
  picture.image.src = `/api/history/${entry.id}/jpg`;
  if (entry.sides > 1) {
    photos.append(el("img", { class: "other", alt: t("otherSide"), src: `/api/history/${entry.id}/other.jpg` }));
  }
  let chosen = 0;
  let correcting = false;

  function choose(index) {
    chosen = (index + entry.items.length) % entry.items.length;
    draw();
  }

  const correct = action(async (label) => {
    Object.assign(entry, await post(`history/${entry.id}/correct`, { item: chosen, label }));
    correcting = false;
    draw();
    onCorrected();
  });

  function corrector(corrected) {
    if (!labels.length) return null; // its pack is no longer offered
    if (!correcting) return button(t("correct"), () => ((correcting = true), draw()), { id: "correct" });
    const choice = (label) =>
      button(named(label), () => correct(label), { "aria-pressed": label === entry.corrected[chosen] });
    return [
      el("h3", {}, t("trueGrade")),
      el("div", { class: "choices" }, labels.map(choice)),
      el(
        "div",
        { class: "row" },
        corrected && button(t("withdraw"), () => correct(null), { class: "quiet" }),
        button(t("cancel"), () => ((correcting = false), draw()), { class: "quiet" }),
      ),
    ];
  }

  function draw() {
    const items = standing(entry);
    const several = items.length > 1;
    picture.mark({ ...entry, items }, several && labels, several ? { chosen, choose } : {});
    if (!items.length) {
      card.classList.add("doubt");
      const title = el("h2", { class: "verdict" }, icon("warning"), t("cantGrade"));
      return fill(card, title, el("p", { class: "reason" }, refusal(entry)));
    }
    const [item, model, corrected] = [items[chosen], entry.items[chosen], chosen in entry.corrected];
    const step = (by, symbol) => button("", () => choose(chosen + by), { symbol, "aria-label": t(symbol), "data-repeats": true });
    card.classList.toggle("doubt", item.unsure);
    fill(
      card,
      several &&
        el(
          "div",
          { class: "row stepper" },
          step(-1, "previous"),
          el("span", {}, t("itemOf", { number: chosen + 1, count: items.length })),
          step(1, "next"),
        ),
      el(
        "div",
        { class: "row" },
        el("div", {}, !several && el("h3", {}, named(entry.product)), el("h2", { class: "verdict" }, named(item.label))),
        item.unsure && el("span", { class: "tag doubt" }, t("unsure")),
        corrected && el("span", { class: "tag" }, t("corrected")),
      ),
      corrected
        ? el("p", { class: "muted" }, t("modelSaid", { label: named(model.label), score: percent(model.score) }))
        : el(
            "div",
            { class: "bar confidence", "--share": item.score },
            el("span", {}, t("confidence")),
            el("b", {}, percent(item.score)),
          ),
      Object.keys(item.measures).length > 0 && el("div", { class: "figures" }, Object.entries(item.measures).map(measure)),
      corrector(corrected),
      several && [el("h3", {}, t("inPhoto")), tally(items, labels)],
    );
  }

  draw();
  return { photos, card };
}
