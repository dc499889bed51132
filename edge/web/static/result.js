// One photo's result.

import { get, keptFresh } from "./api.js";
import { changeList, changer } from "./changes.js";
import { button, el, empty, figure, fill, icon, openDialog, svg } from "./dom.js";
import { band } from "./limits.js";
import { Picture } from "./picture.js";
import { gradeName, isCode, labelsOf, productName, scaleOf, tally } from "./products.js";
import { percent, t, when, word } from "./text.js";

const HEADLINE = "defect_ratio"; // which is measured, where its grade is only a band of it

/** No model is certain. */
const confidence = (score) => percent(Math.min(score, 0.99));

/** The items as they stand. */
const standing = (entry) =>
  entry.items.map((item, index) => ({
    ...item,
    ...(index in entry.corrected && { label: entry.corrected[index], unsure: false }),
    void: entry.void || entry.void_items.includes(index),
  }));

export const numbered = (entry) => t("numbered", { number: entry.id.split("-")[1] });

const worded = (table, entry) =>
  word(table, entry.reason_code, table === "reasons" ? entry.reason : t("retake")).replace("{product}", () => productName(entry.product));

export const refusal = (entry) =>
  (entry.sides > 1 ? t(entry.refused_side ? "secondSide" : "firstSide") : "") + worded("reasons", entry);

/** It stays until the next photo. */
export const notice = (title, reason, advice) => [
  el("h2", { class: "verdict" }, icon("warning"), title),
  el("p", { class: "reason", role: "alert" }, reason),
  advice && el("p", { class: "advice" }, advice),
];

export const refusalNotice = (entry) => notice(t("cantGrade"), refusal(entry), worded("remedies", entry));

const tag = (text, kind = "") => el("span", { class: `tag ${kind}` }, text);

const measured = (name, value) =>
  name.endsWith("_ratio") ? percent(value, value < 0.1 ? 2 : 1) : Number.isInteger(value) ? value : value.toFixed(2);

/** Every grade in its order, with this one marked. */
function scale(entry, label) {
  const [labels, sentence] = [labelsOf(entry.product), scaleOf(entry.product)];
  const place = labels.indexOf(label);
  if (place < 0 || !(sentence || entry.limits)) return null;
  const text = (each, at) => (entry.limits ? band(entry.limits, at) : isCode(each) ? each : at + 1);
  const step = (each, at) => el("span", { "aria-current": at === place }, text(each, at));
  return el("div", { class: "scale" }, el("div", {}, labels.map(step)), el("small", {}, sentence));
}

/** On a phone, a kernel in a tray is too small to judge. */
function closeUp(entry, [x1, y1, x2, y2]) {
  const [side, [width, height]] = [1.2 * Math.max(x2 - x1, y2 - y1), entry.size_px];
  const viewBox = [(x1 + x2 - side) / 2, (y1 + y2 - side) / 2, side, side].join(" ");
  return svg("svg", { class: "close-up", viewBox }, svg("image", { href: `/api/history/${entry.id}/jpg`, width, height }));
}

function itemParts(entry, index, item) {
  const [model, corrected] = [entry.items[index], index in entry.corrected];
  const [name, { [HEADLINE]: ratio, ...measures }] = [gradeName(entry.product, item.label), item.measures];
  const verdict = item.void ? t("voided") : item.unsure ? t("unsure") : name;
  return [
    el(
      "div",
      { class: "row item" },
      el("h2", { class: "verdict" }, verdict),
      ratio != null && el("div", { class: "headline" }, el("b", {}, measured(HEADLINE, ratio)), el("small", {}, word("measures", HEADLINE))),
      entry.items.length > 1 && entry.has_photo && ratio == null && closeUp(entry, item.box),
    ),
    item.void
      ? el("p", { class: "muted" }, t("wasGrade", { label: name }))
      : [item.unsure && el("p", {}, t("perhaps", { label: name })), scale(entry, item.label)],
    corrected
      ? el("p", { class: "muted" }, tag(t("corrected")), " ", t("modelSaid", { label: gradeName(entry.product, model.label), score: confidence(model.score) }))
      : el("div", { class: "bar confidence", "--share": item.score }, el("span", {}, t("confidence")), el("b", {}, confidence(item.score))),
    Object.keys(measures).length > 0 &&
      el("div", { class: "figures" }, Object.entries(measures).map(([key, value]) => figure(word("measures", key), measured(key, value)))),
  ];
}

/** Returns the picture and the card apart, since the views place them differently. `refresh` takes a state's version. */
export function showResult(entry) {
  const { repeated } = entry;
  const several = entry.items.length > 1;
  const picture = new Picture();
  const card = el("section", { class: "card result", "aria-live": "polite" });
  const counts = el("section", { class: "card counts", hidden: !several });
  const frames = el("div", { class: "photos" }, entry.has_photo ? picture.node : empty("photo", t("photoGone")));
  if (entry.has_photo) picture.image.src = `/api/history/${entry.id}/jpg`;
  if (entry.has_photo && entry.sides > 1) {
    frames.append(el("img", { class: "other", alt: t("otherSide"), src: `/api/history/${entry.id}/other.jpg` }));
  }
  let chosen = several ? null : 0; // a tray has no grade of its own, so no item stands for it

  function hear(now) {
    if (!now) return load().catch(() => {});
    const differs = ["revision", "saved", "limits"].some((key) => `${now[key]}` !== `${entry[key]}`);
    if (now.revision >= entry.revision && differs) (entry = now), draw();
  }

  const load = async () => hear(await get(`history/${entry.id}`));

  function redraw(opened) {
    draw();
    if (opened) card.querySelector(".panel")?.scrollIntoView({ block: "nearest" });
  }

  /** On a slow link its maker may have gone on to the next photo, so this stays until it is dismissed. */
  function lose(reason) {
    if (!card.offsetParent) openDialog(t("changeLost", { photo: numbered(entry) }), t("close"), el("p", {}, reason));
  }

  const changes = changer(hear, redraw, lose);

  function choose(index) {
    if (changes.busy()) return;
    chosen = (index + entry.items.length) % entry.items.length;
    changes.close();
    draw();
    card.querySelector(".item").scrollIntoView({ block: "nearest" });
  }

  function drawCounts(items) {
    const kept = items.filter((item) => !item.void);
    const row = ({ name, count, colour }) => el("li", { "--colour": colour }, el("span", {}, name), el("b", {}, count));
    const unsure = [...items.keys()].filter((index) => items[index].unsure && !items[index].void);
    const check = () => choose(unsure.find((index) => index > (chosen ?? -1)) ?? unsure[0]);
    fill(
      counts,
      el(
        "div",
        { class: "row" },
        el("h2", {}, entry.void ? t("voided") : t("inPhoto", { count: kept.length })),
        unsure.length > 0 && button(t("checkUnsure"), check, { "data-repeats": true }),
      ),
      kept.length > 0 && el("ul", {}, tally(entry.product, kept.map((item) => ({ ...item, items: 1 }))).map(row)),
    );
  }

  function draw() {
    const items = standing(entry);
    const item = items[chosen];
    picture.mark({ ...entry, items }, several && labelsOf(entry.product), several ? { chosen, choose } : {});
    card.classList.toggle("doubt", !items.length || Boolean(item?.unsure || item?.void));
    if (!items.length) return fill(card, refusalNotice(entry));
    if (several) drawCounts(items);
    const step = (to, symbol) => button("", () => choose(to), { symbol, "aria-label": t(symbol), "data-repeats": true });
    const place = item ? t("itemOf", { number: chosen + 1, count: items.length }) : t("tapItem");
    const lot = entry.lot === null ? t("notInLot") : t("inLot", { name: entry.lot });
    fill(
      card,
      repeated && el("p", { class: "problem" }, t("repeated", { time: when(entry.time) })),
      !entry.saved && el("p", { class: "problem" }, t("unsaved")),
      several && el("div", { class: "row stepper" }, step((chosen ?? 0) - 1, "previous"), el("span", {}, place), step((chosen ?? -1) + 1, "next")),
      ...(item ? itemParts(entry, chosen, item) : []),
      el("p", { class: "muted place" }, [numbered(entry), productName(entry.product), lot].join(" · ")),
      changes.nodes(entry, chosen),
      changeList(entry),
    );
  }

  draw();
  return { id: entry.id, photos: el("div", { class: "stack" }, counts, frames), card, refresh: keptFresh(card, load) };
}
