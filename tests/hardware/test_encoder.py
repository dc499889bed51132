import time
from contextlib import closing
from itertools import accumulate, pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge.clock import Clock
from edge.errors import EdgesortError
from edge.hardware.encoder import EncoderBelt
from edge.hardware.odometer import Odometer, Step
from edge.hardware.settings import Encoder
from tests.hardware.wires import wait_for

PHASES = [(0, 0), (1, 0), (1, 1), (0, 1)]


def quadrature(turns, start=0, every_s=0.002):
    """The edges of a wheel that turns a quarter pulse forwards (1) or backwards (-1) at a time."""
    phases = [PHASES[place % 4] for place in accumulate(turns, initial=start)]
    channels = [int(before[0] == after[0]) for before, after in pairwise(phases)]
    return [Step(i * every_s, i, c, bool(phases[i][c])) for i, c in enumerate(channels, 1)]


@given(st.lists(st.sampled_from([1, -1])), st.integers(0, 3))
def test_quadrature_follows_any_rocking(turns, start):
    samples = Odometer(4, quadrature=True).add(quadrature([1, *turns], start))
    assert [travel_mm for _, travel_mm in samples] == list(accumulate([1, *turns]))


@pytest.mark.parametrize("lost", [1, 2, 3, 4, 101])
def test_edges_that_the_kernel_dropped_are_noticed_and_still_counted(lost):
    steps, odometer = quadrature([1] * 200), Odometer(4, quadrature=True)
    odometer.add(steps[:50] + steps[50 + lost :])
    assert (odometer.travel_mm, odometer.lost) == (200, lost)


def test_an_edge_that_the_kernel_never_saw_is_noticed():
    steps, odometer = quadrature([1] * 20), Odometer(4, quadrature=True)
    odometer.add(step._replace(serial=i) for i, step in enumerate(steps[:9] + steps[10:], 1))
    assert odometer.lost == 1


def test_fast_edges_give_a_sample_a_millisecond_and_the_last_is_kept():
    odometer = Odometer(0.1, quadrature=False)
    samples = odometer.add(Step(i / 20_000, i + 500, 0, True) for i in range(-99, 20_003))
    assert 900 < len(samples) <= 1001 and odometer.lost == 0
    assert odometer.flush() == [(20_002 / 20_000, pytest.approx(2000.3))] and odometer.flush() == []


@pytest.fixture
def reading(wires):
    """A belt whose clock has been started, with what it has told."""

    def start(**keys):
        belt = EncoderBelt(Encoder(pin="GPIO5", mm_per_pulse=2, **keys), clock := Clock())
        belt.alarms, belt.heard = [], []
        belt.report = lambda code, message, fault, hold_s: belt.alarms.append((code, message, fault))
        belt.on_samples.append(belt.heard.extend)
        wires.drive([(time.monotonic(), "GPIO5", 1)] * 3)  # before the line starts
        clock.start()
        belt.position(0)
        belts.append(belt)
        return belt, clock

    belts = []
    yield start
    for belt in belts:
        belt.close()


def test_travel_has_the_kernels_times_and_survives_a_failed_read(wires, reading):
    belt, clock = reading()
    wires.drive([(clock.origin_s + i / 500, "GPIO5", i % 2) for i in range(1, 101)])
    wait_for(lambda: belt.heard and belt.heard[-1][1] == 100)
    assert belt.position(0.1) == pytest.approx((0.1, 51, 500), rel=1e-4)
    wait_for(lambda: belt.position(clock.now_s() + 5)[1:] == (100, 0))
    assert belt.heard[0] == (0, 0) and not belt.alarms
    wires.unplug()
    assert wait_for(lambda: belt.alarms)[0] == ("encoder", "the encoder can't be read: No such device", True)
    wires.unplug(False)
    wait_for(lambda: wires.drive([(time.monotonic(), "GPIO5", 1)]) or belt.heard[-1][1] > 100)


def test_a_full_kernel_buffer_raises_an_alarm_and_loses_no_travel(wires, reading):
    belt, clock = reading()
    wires.drive([(clock.origin_s + 1e-6, "GPIO5", 1)] * 3000)
    wait_for(lambda: belt.alarms and belt.heard[-1][1] >= 6000)
    assert belt.heard[-1][1] <= 6006 and "edges were lost" in belt.alarms[0][1]


def test_swapped_channels_are_a_fault(wires, reading):
    belt, clock = reading(pin_b="GPIO6")
    steps = quadrature([-1] * 300, every_s=1e-5)
    wires.drive([(clock.origin_s + step.at_s, f"GPIO{5 + step.channel}", int(step.level)) for step in steps])
    wait_for(lambda: any("swap pin and pin_b" in message and fault for _, message, fault in belt.alarms))


def test_channels_on_two_chips_are_refused(wires):
    with (
        pytest.raises(EdgesortError, match="two chips"),
        closing(EncoderBelt(Encoder(pin="GPIO5", pin_b="EXP1", mm_per_pulse=1), Clock())),
    ):
        pass
