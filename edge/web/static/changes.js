// Correcting, voiding and moving a photo, and the list of who did.

import { post } from "./api.js";
import { button, el } from "./dom.js";
import { NO_LOT, nameInput, openLots, who } from "./phone.js";
import { gradeName, labelsOf } from "./products.js";
import { t, when, word } from "./text.js";

export function changeList(entry) {
  const wording = ({ action, item, was, now }) => {
    const name = (each) => (action === "move" ? (each ?? t("noLotName")) : gradeName(entry.product, each));
    const what = word("changes", action).replace(/\{(was|now)\}/g, (_, key) => name({ was, now }[key]));
    return item !== null && entry.items.length > 1 ? t("ofItem", { number: item + 1, what }) : what;
  };
  const row = (change) => el("li", {}, wording(change), el("small", {}, [change.by, when(change.time)].filter(Boolean).join(" · ")));
  return entry.changes.length > 0 && el("ul", { class: "changes" }, entry.changes.map(row).reverse());
}

/**
 * `hear` gets the entry after each change, or nothing if it must be fetched. `redraw` is to call `nodes` again.
 * `lose` gets the reason why a change was not saved.
 * Changes go in the order of the taps, each with the revision that its maker saw, so none undoes another's unseen.
 */
export function changer(hear, redraw, lose) {
  let panel = null; // {kind, item, seen}
  let problem = null;
  const queue = [];

  function open(kind, entry, item) {
    [panel, problem] = [kind && { kind, item, seen: entry.revision }, null];
    redraw(true);
  }

  async function ask(entry, action, values) {
    problem = null;
    const idle = queue.push({ action, values }) === 1;
    const asked = panel ?? { seen: entry.revision };
    redraw();
    while (idle && queue.length) {
      try {
        const [next] = queue;
        const now = await post(`history/${entry.id}/${next.action}`, { ...next.values, revision: asked.seen, by: who() }, { once: false });
        if (now.revision === asked.seen + 1) asked.seen++;
        queue.shift();
        if (!queue.length) panel = null;
        hear(now);
      } catch (error) {
        [queue.length, problem] = [0, error.message];
        if (error.status === 409) (panel = null), hear();
        lose(problem);
      }
      redraw();
    }
  }

  function nodes(entry, item) {
    const [labels, several, wanted] = [labelsOf(entry.product), entry.items.length > 1, queue.at(-1)];
    const choice = (text, action, values, attributes) => {
      const pending = wanted?.action === action && JSON.stringify(wanted.values) === JSON.stringify(values);
      return button(text, () => ask(entry, action, values), { ...attributes, class: pending ? "pending" : attributes?.class });
    };
    const opener = (text, kind) => button(text, () => open(kind, entry, item), { disabled: Boolean(wanted) });
    const said = problem && el("p", { class: "problem", role: "alert" }, problem);
    const form = (title, ...parts) => {
      const cancel = button(t("cancel"), () => open(null), { class: "quiet", disabled: Boolean(wanted) });
      panel.name ??= nameInput();
      return el("div", { class: "stack panel" }, el("h3", {}, title), parts, said, panel.name, cancel);
    };
    const choices = (...buttons) => el("div", { class: "choices" }, buttons);
    if (panel?.kind === "correct") {
      const { item } = panel;
      const grade = (label) =>
        choice(gradeName(entry.product, label), "correct", { item, label }, { "aria-pressed": label === entry.corrected[item] });
      const others = [
        item in entry.corrected && choice(t("withdraw"), "correct", { item, label: null }),
        several && choice(t("voidItem"), "void", { item }),
      ];
      return form(t("trueGrade"), choices(labels.map(grade)), others);
    }
    if (panel?.kind === "move") {
      const lots = [...openLots, { id: NO_LOT, name: t("noLotName") }].filter((lot) => lot.id !== (entry.lot_id ?? NO_LOT));
      const buttons = lots.map((lot) => choice(lot.name, "move", { lot: lot.id }));
      return form(t("moveTo"), choices(buttons), el("p", { class: "muted" }, t("moveHelp")));
    }
    if (panel) return form(t("voidAsk"), choice(t("voidYes"), "void", {}, { class: "danger" }));
    if (entry.void) return [said, choice(t("restore"), "restore", {})];
    return [
      said,
      item !== null &&
        (entry.void_items.includes(item)
          ? choice(t("restore"), "restore", { item })
          : labels.length > 0 && opener(t("correct"), "correct")),
      choices(opener(t("void"), "void"), opener(t("move"), "move")),
    ];
  }

  return { nodes, busy: () => queue.length > 0, close: () => (panel = problem = null) };
}
