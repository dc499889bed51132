// A line's rates, as they are shown.

import { percent, whole } from "./text.js";

const sum = (counts) => Object.values(counts).reduce((total, count) => total + count, 0);
const share = (part, all) => (all ? percent(part / all, 1) : "-");

/** The counts that the rates are made of, from statistics or from the last minute's. */
export const tallied = ({ items, unsure, outcomes = {} }, seconds) => [
  seconds,
  items,
  unsure,
  (outcomes.ejected ?? 0) + (outcomes.offered ?? 0),
  sum(outcomes),
];

/** Each share is of the items for which it is known: an ejection is known only at the nozzles. */
export function rates([seconds, items, unsure, ejected, settled]) {
  const rate = items / seconds;
  return {
    rate: !seconds ? "-" : rate < 10 ? rate.toFixed(1) : whole(rate),
    ejected: share(ejected, settled),
    unsure: share(unsure, items),
  };
}
