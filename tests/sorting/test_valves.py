import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge.clock import VirtualClock
from edge.hardware.actuator import Wiring
from edge.hardware.switchboard import Orders, Switchboard
from edge.sorting.belt import Position
from edge.sorting.valves import Schedule, Shot, Valve


def schedule_of(shots, delay_s=0.0, min_s=0.002, max_s=0.25, max_duty=1.0):
    schedule = Schedule([Valve(pin, False, delay_s, min_s, max_s, max_duty) for pin in "AB"])
    schedule.position = Position(0, 0, 1000)
    schedule.add(Shot(*shot) for shot in shots)
    return schedule


def edges_of(schedule, until_s=math.inf):
    """Every edge as (ms, valve, on), on a clock that is never late."""
    edges, now_s = [], 0
    while (now_s := max(now_s, schedule.next_s())) < until_s:
        edges += [(round(now_s * 1000, 6), valve, on) for valve, on, _ in schedule.advance(now_s)]
    return edges


def test_the_pin_leads_the_air_by_the_valves_delay():
    assert edges_of(schedule_of([(100, 110, 0), (95, 105, 1)], delay_s=0.003)) == [
        (92, 1, True),
        (97, 0, True),
        (102, 1, False),
        (107, 0, False),
    ]


def test_a_pulse_is_stretched_or_cut_about_its_centre():
    assert edges_of(schedule_of([(100, 101, 0), (200, 300, 0)], min_s=0.005, max_s=0.02)) == [
        (98, 0, True),
        (103, 0, False),
        (240, 0, True),
        (260, 0, False),
    ]


def test_overlapping_pulses_merge():
    assert edges_of(schedule_of([(100, 110, 0), (105, 120, 0), (107, 109, 0)])) == [(100, 0, True), (120, 0, False)]


def test_merged_pulses_are_capped_rested_and_counted():
    schedule = schedule_of([(100, 115, 0), (110, 128, 0)], max_s=0.02)
    assert edges_of(schedule) == [(100, 0, True), (120, 0, False), (122, 0, True), (128, 0, False)]
    assert schedule.tally.limited == 1


def test_a_late_shot_fires_for_what_is_left_and_a_missed_one_not_at_all():
    schedule = schedule_of([(100, 110, 0), (80, 90, 1)])
    assert schedule.advance(0.106) == [(0, True, pytest.approx(0.1))]
    assert edges_of(schedule) == [(110, 0, False)]
    assert (schedule.tally.fired, schedule.tally.late, schedule.tally.missed) == (1, 2, 1)


def test_a_shot_waits_while_the_belt_stands():
    schedule = schedule_of([(100, 110, 0)])
    schedule.position = Position(0.09, 90, 0)
    assert (schedule.next_s(), schedule.advance(5)) == (math.inf, [])
    schedule.position = Position(5, 90, 500)
    assert edges_of(schedule) == [(5020, 0, True), (5040, 0, False)]


def test_the_duty_limit_holds_over_time():
    schedule = schedule_of([(mm, mm + 90, 0) for mm in range(0, 100_000, 100)], max_duty=0.25)
    times_ms = [at_ms for at_ms, _, _ in edges_of(schedule)]
    assert sum(times_ms[1::2]) - sum(times_ms[::2]) == pytest.approx(25_000, rel=0.05)
    assert schedule.tally.limited > 600


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(10, 400), st.integers(2, 30)), max_size=8))
def test_a_valve_is_open_exactly_where_some_shot_wants_it(shots):
    edges = edges_of(schedule_of([(start, start + length, 0) for start, length in shots]))
    assert [on for _, _, on in edges] == [True, False] * (len(edges) // 2)
    open_ms = {ms for on, off in zip(edges[::2], edges[1::2], strict=True) for ms in range(int(on[0]), int(off[0]))}
    assert open_ms == {ms for start, length in shots for ms in range(start, start + length)}


def test_the_heartbeat_beats_only_while_ready_and_all_goes_low_when_made_safe():
    clock = VirtualClock()
    board = Switchboard(Wiring("mock", [Valve("A", True, 0, 0.002, 2, 1)], "R", "H"), clock.now_s)
    pins = [output.pin for output in (board.actuator.outputs[0], board._ready, board._heartbeat)]

    def levels_at(at_s, ready, shots=()):
        clock.time_s = at_s
        board.obey(Orders(Position(0, 0, 1000), list(shots), ready))
        board.advance()
        return [int(pin.state) for pin in pins]

    assert levels_at(0.05, False) == [1, 0, 0]  # the valve is active low
    assert levels_at(0.25, True, [Shot(300, 1000, 0)]) == [1, 1, 1]
    assert levels_at(0.35, True) == [0, 1, 0]
    assert levels_at(0.45, True) == [0, 1, 1]
    board.make_safe()
    assert [int(pin.state) for pin in pins] == [1, 0, 0]
    assert board.report().pulses == [("A", 0.35, 0.45)]
