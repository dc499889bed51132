// The recipe in force, changing it, and the weighed sample that turns area into kilograms.

import { action, post } from "./api.js";
import { button, closeDialog, el, openDialog, refill, toast } from "./dom.js";
import { productName } from "./products.js";
import { t } from "./text.js";

const SAMPLE_ITEMS = 100;

function askForSample(product) {
  const field = (id, attributes) =>
    el("label", {}, t(id), el("input", { id, type: "number", required: true, inputmode: "decimal", ...attributes }));
  const fields = [field("sampleItems", { min: 1, value: SAMPLE_ITEMS }), field("sampleGrams", { min: 0.001, step: "any" })];
  const save = action(async () => {
    const [items, grams] = fields.map((each) => each.lastChild.valueAsNumber);
    await post("weigh", { product, items, grams });
    closeDialog();
    toast(t("sampleSaved", { grams: Number((grams / items).toPrecision(3)) }));
  });
  const onsubmit = (event) => (event.preventDefault(), save());
  const help = el("p", {}, t("sampleHelp", { product: productName(product) }));
  const form = el("form", { class: "stack ask", onsubmit }, help, fields, el("button", { class: "lead" }, t("save")));
  openDialog(t("weighTitle"), t("close"), form);
}

export function recipeCard({ recipes }, refresh) {
  const node = el("section", { class: "card", id: "recipe" });
  let now;

  const change = action(async (name, lot, endLot) => {
    if (endLot) await post("lots/end", { id: lot.id });
    await post("recipe", { name, lot: lot?.id ?? null, as_of_s: now.at_s }, { once: false });
    await refresh();
    closeDialog();
  });

  function confirm(name) {
    const { lot } = now;
    const choices = lot
      ? [
          el("p", {}, t("lotIsOpen", { name: lot.name })),
          button(t("endAndChange"), () => change(name, lot, true), { class: "lead" }),
          button(t("keepAndChange"), () => change(name, lot)),
        ]
      : button(t("changeNow"), () => change(name), { class: "lead" });
    const body = el("div", { class: "stack ask" }, el("p", {}, t("clearBelt")), choices, button(t("cancel"), closeDialog));
    openDialog(t("changeTo", { name: productName(name) }), t("close"), body);
  }

  function choose() {
    const choice = (name) => button(productName(name), () => confirm(name), { "aria-pressed": name === now.recipe });
    openDialog(t("chooseRecipe"), t("close"), el("div", { class: "stack ask" }, recipes.map(choice)));
  }

  function update(state) {
    const { recipe, product, loading_recipe: loading } = (now = state);
    refill(node, [recipe, product, loading], () => [
      el(
        "div",
        { class: "what" },
        el("h3", {}, loading ? t("loadingRecipe", { name: productName(loading) }) : t(recipe === product ? "recipe" : "recipeFor", { product: productName(product) })),
        el("h2", {}, productName(recipe)),
      ),
      el(
        "div",
        { class: "control" },
        button(t("weigh"), () => askForSample(product), { id: "weigh" }),
        recipes.length > 1 && button(t("changeRecipe"), choose, { id: "change-recipe", disabled: Boolean(loading) }),
      ),
    ]);
  }

  return { node, update };
}
