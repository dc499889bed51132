// A sample of what the line has just seen. The pictures stay still until newer ones are asked for.

import { action, get, keptFresh, post } from "./api.js";
import { button, closeDialog, el, empty, fill, openDialog, refill } from "./dom.js";
import { pager } from "./pager.js";
import { gradeName } from "./products.js";
import { percent, t, when, word } from "./text.js";

const OUTCOMES = ["passed", "ejected", "swept", "missed", "offered", "cancelled"];
const DOUBTS = ["sure", "unsure", "low_score", "foreign", "pile", "oversize", "cut"];
const WAITING_EVERY_S = 3; // an empty page looks again by itself

const doubtName = (reason) => word("sureness", reason, word("doubts", reason, t("unsure")));
const isOdd = ({ unsure, reason }) => unsure && reason !== "low_score"; // then its class says little
const photo = ({ jpeg }) => el("img", { src: `data:image/jpeg;base64,${jpeg}`, alt: "" });

export function galleryView(about, now, refresh) {
  const [filters, tools, grid, tiles] = ["filters", "toolbar", "stack", "crops"].map((name) => el("div", { class: name }));
  const note = el("p", { class: "muted" });
  const pages = pager(() => update(now));
  let query = {};
  let asked = 0; // how often the newest were
  let waited = 0; // how often an empty page has
  let crops = [];
  let given = { count: 0, labels: {} };
  let opened; // redraws the crop that is in the dialog
  const name = (label) => gradeName(now.product, label);

  function choose(changes) {
    query = Object.fromEntries(Object.entries({ ...query, ...changes }).filter(([, value]) => value));
    pages.reset();
    asked++;
    update(now);
  }

  function select(key, all, values, nameOf) {
    const option = (value) => el("option", { value, selected: query[key] === value }, nameOf(value));
    const onchange = (event) => choose({ [key]: event.target.value });
    return el("select", { id: `gallery-${key}`, "aria-label": all, onchange }, el("option", { value: "" }, all), values.map(option));
  }

  const correct = action(async (crop, label, was) => {
    try {
      await post("gallery/correct", { id: crop.id, label, was }, { once: false });
      closeDialog();
    } finally {
      await refresh();
    }
  });

  function open(crop) {
    const choices = el("div", { class: "choices" });
    const scored = `${name(crop.label)} ${percent(crop.score)}`;
    const facts = [
      isOdd(crop) ? scored : crop.unsure && doubtName(crop.reason),
      word("outcomes", crop.outcome),
      t("lengthMm", { mm: crop.length_mm }),
      when(crop.time),
    ];
    opened = () => {
      const was = given.labels[crop.id] ?? null;
      const choice = (label) => button(name(label), () => correct(crop, label, was), { "aria-pressed": label === was });
      refill(choices, was, () => [now.labels.map(choice), was && button(t("takeBack"), () => correct(crop, null, was), { class: "wide" })]);
    };
    opened();
    const asking = crop.teachable ? [el("h3", {}, t("whichClass")), choices] : el("p", {}, t("notTeachable"));
    const body = el("div", { class: "stack ask crop-shown" }, photo(crop), el("small", {}, facts.filter(Boolean).join(" · ")), asking);
    openDialog(isOdd(crop) ? doubtName(crop.reason) : scored, t("close"), body);
  }

  function tile(crop) {
    return el(
      "button",
      { type: "button", class: `crop ${crop.unsure ? "unsure" : ""}`, "data-id": crop.id, onclick: () => open(crop) },
      photo(crop),
      el("b", {}, isOdd(crop) ? doubtName(crop.reason) : name(crop.label)),
      el("small", {}, `${isOdd(crop) ? name(crop.label) : crop.unsure ? t("unsure") : ""} ${percent(crop.score)}`),
      el("small", { "data-outcome": crop.outcome }, word("outcomes", crop.outcome)),
      el("span", { class: "tag" }),
    );
  }

  function drawCorrections() {
    for (const node of tiles.querySelectorAll(".crop")) {
      const label = given.labels[node.dataset.id];
      refill(node.lastChild, label, () => label && `✓ ${name(label)}`);
    }
    refill(note, [given.count, !query.corrected], () => (query.corrected ? t("correctedNote", given) : t("galleryNote")));
    opened?.();
  }

  const reloadCorrections = keptFresh(tiles, async () => {
    given = await get(`gallery/corrections?ids=${crops.map((crop) => crop.id)}`);
    drawCorrections();
  });

  const reload = keptFresh(grid, async () => {
    const page = await get(`gallery?${new URLSearchParams({ ...query, ...pages.query() })}`);
    crops = page.crops;
    fill(tiles, crops.length ? crops.map(tile) : empty("photo", t(query.corrected ? "noCorrections" : "noCrops")));
    pages.draw(page.more && crops.at(-1).id);
    drawCorrections();
    checkCorrections();
  });

  const checkCorrections = () => reloadCorrections([now.corrected_s, crops.map((crop) => crop.id)]);

  function update(state) {
    if (state.product !== now.product) {
      query = {};
      pages.reset();
      if (document.querySelector(".crop-shown")) closeDialog();
    }
    now = state;
    refill(filters, [state.labels, state.product, !query.corrected], () => [
      select("label", t("allClasses"), state.labels, name),
      !query.corrected && select("outcome", t("allOutcomes"), OUTCOMES, (outcome) => word("outcomes", outcome)),
      !query.corrected && select("doubt", t("allDoubts"), DOUBTS, doubtName),
    ]);
    refill(tools, !query.corrected, () => [
      button(t("newest"), () => choose({})),
      button(t("corrected"), () => choose({ corrected: !query.corrected }), { "aria-pressed": Boolean(query.corrected) }),
    ]);
    if (!crops.length) waited = Math.floor(state.at_s / WAITING_EVERY_S);
    reload([state.product, query, pages.query(), asked, waited]);
    checkCorrections();
  }

  fill(grid, tiles);
  return { node: el("div", { class: "stack gallery" }, filters, tools, note, grid, pages.node), update, opened: () => (pages.reset(), asked++), symbol: "photo" };
}
