"""The valve bank, on a model of its chips."""

import ctypes
import fcntl
import math
import random
import signal
import sys
from contextlib import closing

import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge.clock import Clock, VirtualClock
from edge.errors import EdgesortError
from edge.hardware.actuator import Actuator, Wiring
from edge.hardware.drivers import actuator_class
from edge.hardware.pulser import ProcessPulser
from edge.hardware.switchboard import Orders, Switchboard
from edge.settings import load_settings
from edge.sorting.belt import Position, SteadyBelt
from edge.sorting.valves import Shot, Valve
from tests.commissioning.lines import write_live_line
from tests.hardware.bank import BANK, GPIO, ModelBank
from tests.hardware.fake_gpiod.chips import ONE_SHOT_S, Chain, drain_pulses
from tests.hardware.wires import wait_for


def write_bank_line(folder, pins=("OUT1..OUT16",), gpio=GPIO, **ejector):
    ejector = {"name": "high", "takes": ["broken"], "distance_mm": 300, "pins": list(pins), **ejector}
    return write_live_line(folder, gpio=gpio, ejector=[ejector])


def open_bank(folder, **more):
    return closing(actuator_class("spi")(load_settings(write_bank_line(folder, **more)).wiring()))


def test_the_model_shifts_latches_and_times_out_as_the_data_sheets_say():
    chain = Chain(2, 0xBEEF)
    assert (chain.clock(b"\x80"), chain.stages, chain.storage) == (b"\xbe", 0xEF80, 0xBEEF)
    latches = [(0, 0b111), (2, 0b001), (2.5, 0b011), (5, 0b100), (5.6, 0b100)]
    assert drain_pulses(latches, [(1, 1), (5.5, 0)], 1) == [(1, 2, 3.5), (2, 2.5, 3.5), (3, 5, 5.5)]
    assert drain_pulses([(2, 1)], [(1, 1)], math.inf) == [(1, 2, math.inf)]


@pytest.mark.parametrize(("chips", "first", "last"), [(1, 1, 8), (5, 3, 11), (32, 256, 1)])
def test_each_valve_is_its_own_drain_and_none_opens_at_power_up(wires, tmp_path, chips, first, last):
    bank, rng, step = ModelBank(wires.log, chips), random.Random(chips), 1 if first < last else -1
    outputs, opened = range(first, last + step, step), set()
    with open_bank(tmp_path, pins=[f"OUT{first}..OUT{last}"]) as actuator:
        assert not bank.pulses()
        for _ in range(50):
            changes = [(index, rng.random() < 0.5) for index in rng.sample(range(len(outputs)), 4)]
            actuator.switch(changes)
            opened = opened - {outputs[i] for i, _ in changes} | {outputs[i] for i, on in changes if on}
            assert bank.latches()[-1][1] == sum(1 << output - 1 for output in opened)
    assert (bank.latches()[-1][1], wires.levels("GPIO22")) == (0, [0, 1, 0])


@pytest.mark.parametrize(
    ("model", "more", "message"),
    [
        ({"one_shot_s": 1e9}, {}, "a crash would leave valves open"),
        ({"g": 0}, {}, "on while gpio.bank.enable is low"),
        ({"g": 1}, {}, "outputs are not enabled"),
        ({}, {"pins": ["OUT17"]}, "use OUT17, but its 2 chips end at OUT16"),
        ({}, {"gpio": GPIO | {"bank": BANK | {"device": "/dev/spidev9.9"}}}, "No such file .* switch SPI on"),
        ({}, {"gpio": GPIO | {"bank": BANK | {"sense": "BOARD6"}}}, "not a GPIO"),
    ],
)
def test_a_bank_that_is_wired_wrongly_is_refused_with_every_valve_shut(wires, tmp_path, model, more, message):
    bank = ModelBank(wires.log, 2, **model)
    with pytest.raises(EdgesortError, match=message):
        open_bank(tmp_path, **more)
    assert not bank.pulses() and wires.levels("GPIO22")[-1] == 0


def test_a_one_shot_that_would_cut_pulses_is_refused(wires, tmp_path, monkeypatch):
    ModelBank(wires.log, 2)
    actuator_class("spi")
    monkeypatch.setattr("edge.hardware.valve_bank.HOLD_S", (5, 10))
    with pytest.raises(EdgesortError, match="would cut pulses"):
        open_bank(tmp_path)


def test_a_second_line_is_kept_off_the_bus(wires, tmp_path):
    ModelBank(wires.log, 2)
    other = GPIO | {"bank": BANK | {"enable": "GPIO24", "sense": "GPIO25"}}
    with open_bank(tmp_path), pytest.raises(EdgesortError, match="in use by another line"):
        open_bank(tmp_path, gpio=other)


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"gpio": {"driver": "spi"}}, "gpio.bank: missing"),
        ({"gpio": {"driver": "sip"}}, "did you mean 'spi'"),
        ({"gpio": GPIO | {"ready": "GPIO22"}}, "gpio.bank.enable: pin GPIO22 is used twice"),
        *(({"pins": [pin]}, "write OUT1 to OUT256") for pin in ("GPIO4", "OUT0", "OUT01", "OUT257", "OUT²")),
        ({"pins": ["OUT1..OUT8", "out8"]}, "used twice"),
        ({"pins": ["OUT1..OUT99999"]}, "more than 512"),
        ({"pins": ["OUT1..GPIO8"]}, "write it as OUT1..OUT16"),
        ({"active_low": True}, "would then open after a crash"),
    ],
)
def test_bad_settings_are_refused(wires, tmp_path, more, message):
    with pytest.raises(EdgesortError, match=message):
        load_settings(write_bank_line(tmp_path, **more))


def test_a_write_that_noise_spoils_is_made_again_at_once(wires, tmp_path):
    bank = ModelBank(wires.log, 2)
    with open_bank(tmp_path) as actuator:
        bank.file(".noise").touch()
        actuator.switch([(3, True)])
        assert [bits for _, bits in bank.latches()[-2:]] == [0b100, 0b1000]


def test_a_cut_cable_drops_ready_and_the_line_returns_once_it_is_mended(wires, tmp_path):
    def told(words):
        return any(words in message for _, message in list(pulser.faults))

    def ready_again():
        pulser.ready = True
        return wires.levels("GPIO21")[-1]

    bank = ModelBank(wires.log, 2)
    with closing(ProcessPulser(load_settings(write_bank_line(tmp_path)).wiring())) as pulser:
        pulser.start(clock := Clock(), SteadyBelt(1))
        wait_for(ready_again)
        bank.file(".cut").touch()  # with no shot in sight
        wait_for(lambda: told("does not come back") and told("does not answer"))
        assert (wires.levels("GPIO21")[-1], wires.levels("GPIO22")[-1]) == (0, 0)
        bank.file(".cut").unlink()
        wait_for(ready_again)
        pulser.fire([Shot(clock.now_s(), clock.now_s() + 0.25, 9)])
        assert wait_for(bank.pulses)[0][0] == "OUT10"


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP], ids=["both killed", "the board hangs"])
def test_a_latched_valve_closes_though_nothing_runs_and_the_enable_pin_stays_high(edgesort, wires, tmp_path, number):
    bank, path = ModelBank(wires.log, 16), write_bank_line(tmp_path, ["OUT128"], min_pulse_ms=2000, max_pulse_ms=2000)
    with psutil.Popen([sys.executable, "-m", "edge", "valves", path, "--fire", "--gap-s", "0"]) as command:
        wait_for(lambda: sum(bits == 1 << 127 for _, bits in bank.latches()) > 10)  # it outlasts the one-shot
        (pulser,) = command.children()
        try:
            for process, each in ((command, signal.SIGSTOP), (pulser, number), (command, number)):
                process.send_signal(each)
            wait_for(lambda: pulser.status() in ("stopped", "zombie") if number == signal.SIGSTOP else True)
            (last_s, latched), (pin, _, off_s) = bank.latches()[-1], bank.pulses()[-1]
        finally:
            pulser.kill() if pulser.is_running() else None
            command.kill()
    assert (pin, latched, wires.levels("GPIO22")[-1]) == ("OUT128", 1 << 127, 1)
    assert off_s - last_s == pytest.approx(ONE_SHOT_S, abs=0.011)
    pulses = wait_for(lambda: "2 of 2" in edgesort("reset-pins", path).output and bank.pulses())
    assert all(on_s <= last_s for _, on_s, _ in pulses) and bank.latches()[-1][1] == 0


class SlowBus(Actuator):
    lead_s, refresh_s = 0.0001, 0.01

    def __init__(self, wiring):
        self.clock, self.took_s, self.writes_s = wiring.options["clock"], wiring.options["took_s"], []

    def switch(self, changes):
        self.clock.time_s += self.took_s
        self.writes_s.append(self.clock.time_s)

    def close(self):
        pass


def fire_on_a_slow_bus(shots, took_s):
    clock, valves = VirtualClock(), [Valve(str(number), False, 0, 0.002, 0.05, 1) for number in range(128)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("edge.hardware.switchboard.actuator_class", lambda _: SlowBus)
        board = Switchboard(Wiring("slow", valves, options={"clock": clock, "took_s": took_s}), clock.now_s)
    board.obey(Orders(Position(0, 0, 1000), shots, True))
    while board.schedule.pending:
        clock.time_s = max(clock.time_s, board.next_s())
        board.advance()
    return board.report(), board.actuator.writes_s


def test_a_write_starts_early_by_the_wires_time_and_one_that_drags_is_counted_late():
    report, _ = fire_on_a_slow_bus([Shot(105, 109, 0)], SlowBus.lead_s)
    assert (report.pulses[0][1:], report.tally.late) == (pytest.approx((0.105, 0.109), abs=2e-4), 0)
    assert report.pulses[0].on_s == pytest.approx(0.105)
    report, _ = fire_on_a_slow_bus([Shot(5, 9, 0)], 0.003)
    assert (report.pulses[0].on_s, report.tally.late) == (pytest.approx(0.0079), 1)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(st.tuples(st.floats(5, 60), st.floats(2, 200), st.integers(0, 127)), min_size=1, max_size=150))
def test_however_shots_crowd_none_is_late_or_too_long_and_writes_never_pause(shots):
    report, writes_s = fire_on_a_slow_bus([Shot(at, at + length, valve) for at, length, valve in shots], 0.0002)
    assert (report.tally.fired, report.tally.late) == (len(shots), 0)
    assert max(off_s - on_s for _, on_s, off_s in report.pulses) < 0.0505
    assert max(after - before for before, after in zip(writes_s, writes_s[1:], strict=False)) < 0.0105  # noqa: RUF007


def test_the_real_library_makes_the_kernels_calls(request, tmp_path, monkeypatch):
    """The numbers are those of linux/spi/spidev.h."""
    from periphery import SPI

    wires, chain, told, ioctl = request.getfixturevalue("wires"), Chain(2), {}, fcntl.ioctl

    def kernel(fd, number, value, *more):
        if number >> 8 & 0xFF != ord("k"):
            return ioctl(fd, number, value, *more)
        if number != 0x40206B00:
            return told.update({number & 0xFF: value[0]})
        ctypes.memmove(value.rx_buf, chain.clock(ctypes.string_at(value.tx_buf, value.len)), value.len)
        return chain.latch()

    monkeypatch.setattr(fcntl, "ioctl", kernel)
    monkeypatch.setattr(actuator_class("spi"), "_prove_enable", lambda _: None)
    monkeypatch.setattr(actuator_class("spi"), "_enabled", lambda _: True)
    monkeypatch.setattr("edge.hardware.valve_bank.SPI", SPI)
    with open_bank(tmp_path, gpio=GPIO | {"bank": BANK | {"device": "/dev/null"}}) as actuator:
        actuator.switch([(0, True), (9, True)])
        assert (chain.storage, told) == (0b10_0000_0001, {1: 0, 3: 8, 4: 2_000_000})
    assert not wires.log.with_suffix(".csv.latches").exists()


def test_the_doctor_passes_a_sound_bank_without_opening_a_valve(edgesort, wires, tmp_path):
    bank = ModelBank(wires.log, 2)
    output = edgesort("doctor", write_bank_line(tmp_path)).output
    assert "17 outputs; a write takes" in output and not bank.pulses()
