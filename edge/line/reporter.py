"""Turning what happens on the line into records, counts and picks for its listeners."""

import math
import secrets
from collections import Counter

from ..clock import Clock, utc_text
from ..journal.events import Alarm, BeltReading, ItemOutcome, ItemRecord, Listener, Pick, State, Stats
from ..sorting.belt import Position
from ..sorting.item import Item
from ..sorting.outcomes import InFlight, Misses
from ..sorting.to_grade import shortfall
from ..sorting.tolerance_state import ToleranceState
from ..sorting.valves import Air, Pulse, Shot, Tally
from .alarms import Alarms

STATS_EVERY_S = 1.0
BELT_EVERY_S = 0.1
TOLERANCE_HOLD_S = 10.0  # product at the edge of what can be held goes in and out of it


class Reporter:
    def __init__(self, clock: Clock, *, replay: bool, robot_mm: float | None) -> None:
        """`robot_mm` is the robot's distance, if picks are to be sent."""
        self.listeners: list[Listener] = []
        self.state: State = "starting"
        self.stats: Stats | None = None  # the latest
        self.tally = Tally()
        self.alarms = Alarms(clock, self._alarm)
        self.unseen_mm = self.uninspected_mm = 0.0
        self.bad_frames = self.dropped_views = 0
        self.tolerances: dict[str, ToleranceState] = {}
        self._clock, self._replay, self._robot_mm = clock, replay, robot_mm
        self._run = secrets.token_hex(8)  # makes ids unique with no state to lose and no clock to trust
        self._labels: Counter[str] = Counter()
        self._ejected: Counter[str] = Counter()
        self._outcomes: Counter[str] = Counter()
        self._waiting: InFlight[ItemRecord] = InFlight()
        self._misses = Misses()
        self._items = self._unsure = self._items_before = 0
        self._latency_s = self._stats_s = self._belt_s = 0.0

    def set_state(self, state: State) -> None:
        if state != self.state:
            self.state = state
            for listener in self.listeners:
                listener.on_state(state)

    def uninspected(self, length_mm: float, cause: str = "camera") -> None:
        self.uninspected_mm += length_mm
        for listener in self.listeners:
            listener.on_uninspected(length_mm, cause)

    def pulses(self, pulses: list[Pulse], tally: Tally) -> None:
        self.tally.add(tally)
        for listener in self.listeners if pulses else ():
            listener.on_pulses(pulses)
        if tally.late:
            self.alarms.report("late_pulses", "pulses came late, so items may have been missed")
        if tally.limited:
            self.alarms.report("valve_limit", "a valve reached its longest pulse or its duty limit")

    def items(
        self, items: list[Item], shots: list[list[Shot]], for_robot: list[bool], capture_s: float, position: Position
    ) -> None:
        """`shots` and `for_robot` have an entry for each item. Those that pass a nozzle wait for `air`."""
        self._latency_s = max(self._latency_s, position.at_s - capture_s)
        time, records, known = self._utc(capture_s), [], []
        for item, aimed, wanted in zip(items, shots, for_robot, strict=True):
            records.append(record := self._record(item, time))
            if wanted and self._robot_mm is not None:
                sent = self._pick(record, item.angle_deg, item.along_mm + self._robot_mm, position)
                record["outcome"] = "offered" if sent else "missed"
            if aimed:
                record["outcome"] = "unknown"
            if aimed or (item.passes and record["outcome"] == "passed"):
                self._waiting.add(record, item, aimed)
            else:
                known.append(record)
        for listener in self.listeners:
            listener.on_decided(records)
        self._settled(known, "the robot was not told of them in time; check the broker, and robot.distance_mm")

    def air(self, air: list[Air], known_mm: float) -> None:
        """All that the nozzles gave, up to that travel."""
        self._judge(self._waiting.settle(air, known_mm), "missed")

    def cancel_waiting(self) -> None:
        """The line has stopped, so no more air will come."""
        self._judge(self._waiting.settle([], math.inf), "cancelled")

    def tick(self, position: Position) -> None:
        if self._robot_mm is not None and position.at_s >= self._belt_s:
            self._belt_s = position.at_s + BELT_EVERY_S
            travel_mm, speed = round(position.travel_mm, 2), round(position.speed_mm_s, 2)
            for listener in self.listeners:
                listener.on_belt(BeltReading(time=self._utc(position.at_s), travel_mm=travel_mm, speed_mm_s=speed))
        if position.at_s - self._stats_s >= STATS_EVERY_S:
            self.send_stats(position)

    def send_stats(self, position: Position) -> Stats:
        self.stats = stats = Stats(
            time=self._utc(position.at_s),
            state=self.state,
            running_s=round(position.at_s, 3),
            items=self._items,
            items_per_s=round((self._items - self._items_before) / max(position.at_s - self._stats_s, 1e-3), 1),
            labels=dict(self._labels),
            ejected=dict(self._ejected),
            outcomes=dict(self._outcomes),
            unsure=self._unsure,
            pulses=self.tally.fired,
            late_pulses=self.tally.late,
            missed_pulses=self.tally.missed,
            limited_pulses=self.tally.limited,
            cancelled_pulses=self.tally.cancelled,
            pulse_lateness_p99_ms=self.tally.lateness_ms(0.99),
            latency_ms=round(1000 * self._latency_s, 1),
            unseen_mm=round(self.unseen_mm, 1),
            bad_frames=self.bad_frames,
            dropped_views=self.dropped_views,
            speed_mm_s=round(position.speed_mm_s, 1),
            replay=self._replay,
        )
        if self.tolerances:
            stats["tolerances"] = self.tolerances
        if unmet := [shortfall(name, state) for name, state in self.tolerances.items() if not state["held"]]:
            self.alarms.report("tolerance", unmet[0], hold_s=TOLERANCE_HOLD_S)
        self._stats_s, self._items_before, self._latency_s = position.at_s, self._items, 0
        for listener in self.listeners:
            listener.on_stats(stats)
        return stats

    def _alarm(self, alarm: Alarm) -> None:
        for listener in self.listeners:
            listener.on_alarm(alarm)

    def _judge(self, settled: list[tuple[ItemRecord, str | None]], otherwise: ItemOutcome) -> None:
        if not settled:
            return
        records: list[ItemRecord] = []
        for record, hit_by in settled:  # listeners may hold the original, so it is not changed
            if not hit_by:
                records.append({**record, "outcome": otherwise} if record["ejector"] else record)
            elif hit_by == record["ejector"]:
                records.append({**record, "outcome": "ejected"})
                self._ejected[hit_by] += 1
            else:
                records.append({**record, "outcome": "swept", "swept_to": hit_by})
        self._settled(records, "their air came late or not at all; feed more thinly, and see the other alarms")

    def _settled(self, records: list[ItemRecord], why_missed: str) -> None:
        if not records:
            return
        outcomes = [record["outcome"] for record in records]
        self._outcomes.update(outcomes)
        for listener in self.listeners:
            listener.on_items(records)
        misses, missed = self._misses, outcomes.count("missed")
        if aimed := missed + outcomes.count("ejected") + outcomes.count("offered"):
            misses.add(self._clock.now_s(), aimed, missed)
        if missed:
            message = f"{misses.missed} of the last {misses.items} items that should have left the belt stayed on it"
            self.alarms.report("missed", f"{message}: {why_missed}", fault=misses.many)

    def _record(self, item: Item, time: str) -> ItemRecord:
        self._items += 1
        self._labels[item.label] += 1
        self._unsure += item.unsure
        item.id = f"{self._run}-{self._items}"
        record: ItemRecord = {
            "id": item.id,
            "time": time,
            "product": item.product,
            "label": item.label,
            "score": round(item.score, 4),
            "unsure": item.unsure,
            "ejector": item.ejector,
            "reject": item.reject,
            "reason": item.reason,
            "outcome": "passed",
            "along_mm": round(item.along_mm, 2),
            "across_mm": round(item.across_mm, 2),
            "length_mm": round(item.length_mm, 1),
            "width_mm": round(item.width_mm, 1),
            "area_mm2": round(item.area_mm2, 1),
        }
        if item.recipe:
            record["recipe"] = item.recipe
        if item.rule:
            record["rule"] = item.rule
        if self._replay:
            record["replay"] = True
        return record

    def _pick(self, record: ItemRecord, angle_deg: float, travel_mm: float, position: Position) -> bool:
        if travel_mm <= position.travel_mm:
            return False
        due_s = position.time_at(travel_mm)
        pick = Pick(
            id=record["id"],
            label=record["label"],
            score=record["score"],
            along_mm=record["along_mm"],
            across_mm=record["across_mm"],
            length_mm=record["length_mm"],
            width_mm=record["width_mm"],
            angle_deg=round(angle_deg, 1),
            pick_travel_mm=round(travel_mm, 2),
            pick_time=self._utc(due_s) if math.isfinite(due_s) else None,
        )
        if self._replay:
            pick["replay"] = True
        return False not in [listener.on_pick(pick, self._clock.origin_s + due_s) for listener in self.listeners]

    def _utc(self, at_s: float) -> str:
        return utc_text(self._clock.epoch_s(at_s))
