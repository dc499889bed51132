// The tabs of a hand-fed unit.

import { gradeView } from "./grade.js";
import { historyView } from "./history.js";
import { stationLotsView } from "./station-lots.js";

export const makers = { grade: gradeView, history: historyView, lots: stationLotsView };
