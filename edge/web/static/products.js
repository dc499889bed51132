// The words for products and their grades. A pack's own come first.

import { bars, colour } from "./dom.js";
import { language, named, t } from "./text.js";

export const products = [];

export const productCalled = (name) => products.find((each) => each.name === name);
export const labelsOf = (name) => productCalled(name)?.labels ?? [];

const wordsOf = (name) => productCalled(name)?.words[language];

export const productName = (name) => wordsOf(name)?.product ?? named(name);
export const scaleOf = (name) => wordsOf(name)?.scale;

/** Such as L7: people know the grade by it, so it is shown beside the words. */
export const isCode = (label) => /^[A-Z\d]{1,3}$/.test(label);

export function gradeName(product, label) {
  const own = wordsOf(product)?.labels ?? {};
  if (!Object.hasOwn(own, label)) return named(label);
  return isCode(label) ? `${label} ${own[label]}` : own[label];
}

/** `counts` are {label, unsure, items}. An unsure item has no grade yet, so they come last, and together. */
export function tally(product, counts, colourOf = colour) {
  const [labels, merged] = [labelsOf(product), new Map()];
  for (const { label, unsure, items } of counts) {
    const key = unsure ? null : label;
    merged.set(key, items + (merged.get(key) ?? 0));
  }
  const place = (label) => (label === null ? labels.length : labels.indexOf(label));
  return [...merged]
    .sort(([a], [b]) => place(a) - place(b))
    .map(([label, count]) =>
      label === null
        ? { name: t("unsure"), count, colour: "var(--doubt)" }
        : { name: gradeName(product, label), count, colour: colourOf(labels, label) },
    );
}

/** Each product's shares are of that product. With no picture to key them to, grades need no colours of their own. */
export const totalsByProduct = (totals, heading) =>
  [...new Set(totals.map((total) => total.product))].map((product) => [
    heading(productName(product)),
    bars(tally(product, totals.filter((total) => total.product === product), () => "var(--lead)")),
  ]);
