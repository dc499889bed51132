"""What a PLC reads. PLC programs depend on every number here, so add to them and change none."""

from collections.abc import Iterable

from ..control.line_unit import LineUnit
from ..journal.events import UNSORTED

STATES = ("stopped", "running", "paused", "fault", "starting")
# An alarm's number is its place here, from 1.
ALARMS = (
    *("camera", "inference", "stalled", "pulse_process", "encoder", "clock", "disk", "journal"),
    *("missed", "late_pulses", "valve_limit", "picks", "broker", "journal_loss", "journal_damaged", "pack"),
    *("rollout", "recipe", "drift_rejects", "drift_unsure", "drift_size", "belt_speed", "belt_unreadable", "flood"),
    *("focus", "lens", "light", "stain", "unknown_product", "tolerance", "video"),
)
OTHER_ALARM = 63
PAUSE, LOT, ACKNOWLEDGE = COILS = range(3)
RECIPE, LOT_NUMBER_HIGH, LOT_NUMBER_LOW = HOLDING_REGISTERS = range(3)
INPUT_REGISTERS = 32
WORD = 0xFFFF


def alarm_number(code: str) -> int:
    return ALARMS.index(code) + 1 if code in ALARMS else OTHER_ALARM


def packed(bits: Iterable[object]) -> int:
    """The first is the lowest."""
    return sum(1 << place for place, bit in enumerate(bits) if bit)


def alarm_words(unit: LineUnit) -> list[int]:
    """Bit n is set while alarm n stands."""
    bits = sum({1 << alarm_number(alarm["code"]) for alarm in unit.alarms})
    return [bits >> shift & WORD for shift in range(0, OTHER_ALARM, 16)]


def recipe_number(unit: LineUnit) -> int:
    return next(number for number, name in unit.recipe_numbers.items() if name == unit.recipe)


def input_registers(unit: LineUnit, heartbeat: int, writable: bool, recipe_refused: bool) -> list[int]:
    stats, rates, lot, alarms = unit.stats, unit.rates(), unit.lot, unit.alarms
    faults, warnings = ([alarm_number(a["code"]) for a in alarms if a["fault"] == fault] for fault in (True, False))
    unseen = any(not each["acknowledged"] for each in unit.alarm_history())
    flags = [unit.paused, faults, warnings, unseen, lot, lot and not lot["fully_inspected"]]
    flags += [unit.loading_recipe, recipe_refused, unit.replay, writable]
    outcomes = stats.get("outcomes", {}) if stats else {}
    words = [
        STATES.index(unit.state),
        heartbeat & WORD,
        *_long(stats["items"] if stats else 0),
        *_long(sum(stats["ejected"].values()) if stats else 0),
        *_long(stats["unsure"] if stats else 0),
        *_long(sum(outcomes.get(outcome, 0) for outcome in UNSORTED)),
        *_long(round(60 * rates["items"] / max(rates["seconds"], 1))),
        _per_mille(sum(rates["ejected"].values()), sum(rates["outcomes"].values())),
        _per_mille(rates["unsure"], rates["items"]),
        min(WORD, max(0, round(stats["speed_mm_s"]))) if stats else 0,
        packed(flags),
        recipe_number(unit),
        next(iter(faults), 0),
        next(iter(warnings), 0),
        0,
        *alarm_words(unit),
        *_long(lot["items"] if lot else 0),
        *_long(sum(total["items"] for total in lot["totals"] if total.get("outcome") == "ejected") if lot else 0),
    ]
    return words + [0] * (INPUT_REGISTERS - len(words))


def _long(count: int) -> tuple[int, int]:
    return count >> 16 & WORD, count & WORD


def _per_mille(part: int, whole: int) -> int:
    return round(1000 * part / max(1, whole))
