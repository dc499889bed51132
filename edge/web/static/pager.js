// A long list, a page at a time, so that keeping it fresh costs a slow link little.

import { button, el, refill } from "./dom.js";
import { t } from "./text.js";

export function pager(onTurn) {
  const node = el("div", { class: "footer" });
  let cursors = [];
  const turn = (to) => () => ((cursors = to), onTurn(), scrollTo(0, 0));
  return {
    node,
    /** The id that this page comes after, as part of a query. */
    query: () => (cursors.length ? { before: cursors.at(-1) } : {}),
    reset: () => (cursors = []),
    /** `lastId` is that of the page's last row, if more follow. */
    draw: (lastId) =>
      refill(node, [cursors, lastId], () => [
        cursors.length > 0 && button(t("newer"), turn(cursors.slice(0, -1))),
        lastId && button(t("more"), turn([...cursors, lastId])),
      ]),
  };
}

/** One node for each row, kept while the row is unchanged, so that another phone's work takes none from under a finger. */
export function placeRows(parent, rows, make) {
  const kept = new Map([...parent.children].map((child) => [child.row, child]));
  const nodes = rows.map((row) => kept.get(JSON.stringify(row)) ?? Object.assign(make(row), { row: JSON.stringify(row) }));
  for (const child of [...parent.children]) if (!nodes.includes(child)) child.remove();
  nodes.forEach((node, at) => parent.children[at] === node || parent.insertBefore(node, parent.children[at] ?? null));
}
