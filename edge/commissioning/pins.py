"""Checks of real pins. Only `check_jumper` switches one on."""

import statistics
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress

from ..clock import Clock
from ..errors import EdgesortError
from ..hardware.drivers import GPIOD
from ..hardware.encoder import EncoderBelt
from ..hardware.headers import find_header, is_jetson
from ..hardware.lines import find_line, find_lines, list_chips, user_of
from ..hardware.pins import BOUNCE_S, open_input, open_output
from ..hardware.settings import Encoder
from ..hardware.switchboard import Switchboard
from ..settings import LineSettings
from ..sorting.settings import expand_pins
from .finding import Finding
from .machine import l4t_release

WRITES = 50
SLOW_WRITES_S = 0.001  # for all of a line's valves
ENCODER_S = 0.5
PINMUX = (
    "JetPack 6 and later leave the pinmux alone, so a write can succeed while the pin stays put: "
    "make it a GPIO output with a device-tree overlay (/opt/nvidia/jetson-io/jetson-io.py), and reboot"
)


def same_pin(name: str, others: Iterable[str]) -> str | None:
    """`others` may be ranges, and need not be pins at all."""
    line, names = find_line(name), []
    for other in others:
        with suppress(ValueError):
            names += expand_pins([other])
    for other in names:
        with suppress(EdgesortError):
            if find_line(other) == line:
                return other
    return None


def check_header(*, needed: bool) -> Iterator[Finding]:
    try:
        chips = list_chips()
    except EdgesortError as error:
        yield Finding("FAIL" if needed else "warn", str(error))
        return
    listed = ", ".join(f"{chip.label} ({chip.size} lines)" for chip in chips)
    if header := find_header([chip.label for chip in chips]):
        free = sum(not user_of(find_line(f"BOARD{position}")) for position in header.lines)
        yield Finding("ok", f"{header.board}: {len(header.lines)} GPIOs on the header, {free} free; chips: {listed}")
    else:
        yield Finding("ok", f"an unknown header, so name pins as CHIP:LINE; chips: {listed}")
    if is_jetson() and (l4t_release() or 0) >= 36:
        yield Finding("warn", "only a jumper proves an output here: try --jumper OUT IN", PINMUX)


def check_outputs(settings: LineSettings) -> Iterator[Finding]:
    lines = find_lines(settings.board_pins())
    if busy := {place: user for place, line in lines.items() if (user := user_of(line))}:
        place, user = next(iter(busy.items()))
        fix = "sudo systemctl stop edgesort" if user == "edgesort" else "free it, or choose another pin"
        yield Finding("FAIL", f"{len(busy)} of {len(lines)} pins are in use, {place} by {user}", fix)
        return
    wiring, times_s = settings.wiring(), []
    with closing(Switchboard(wiring, time.monotonic)) as board:
        for _ in range(WRITES):
            began_s = time.perf_counter()
            board.actuator.switch([(index, False) for index in range(len(wiring.valves))])
            times_s.append(time.perf_counter() - began_s)
    if wiring.valves:
        write_s, count = statistics.median(times_s), len(wiring.valves) + bool(wiring.ready) + bool(wiring.heartbeat)
        text = f"{count} outputs; a write takes {write_s * 1e6:.0f} µs for all the valves"
        if write_s > SLOW_WRITES_S:
            yield Finding("warn", f"{text}, so a volley is that late", "raise the bus's speed, or use the header")
        else:
            yield Finding("ok", text)


def check_encoder(encoder: Encoder, top_mm_s: float) -> Iterator[Finding]:
    with closing(EncoderBelt(encoder, clock := Clock())) as belt:
        clock.start()
        belt.position(0)
        time.sleep(1.2 * ENCODER_S)
        speed = belt.position(ENCODER_S).travel_mm / ENCODER_S
    text = f"the belt runs at {speed:.0f} mm/s"
    if speed < 0:
        yield Finding("FAIL", "it counts backwards", "swap pin and pin_b")
    elif speed > 1.05 * top_mm_s:
        yield Finding("FAIL", f"{text}, above belt.speed_mm_s", "correct that, or mm_per_pulse")
    else:
        yield Finding("ok", text) if speed else Finding("warn", "no pulses", "start the belt, or check the wiring")


def check_jumper(out: str, back: str, settings: LineSettings | None) -> Iterator[Finding]:
    """Reading an output back gives its register, so only a wire to an input shows that the pin moves."""
    find_lines([("OUT", out), ("IN", back)])
    valves = settings.wiring().valves if settings and settings.real_pins else []
    active_low = bool(same_pin(out, [valve.pin for valve in valves if valve.active_low]))
    with open_output(GPIOD, out, active_low=active_low) as output, open_input(GPIOD, back) as listener:
        heard = []
        for on in (False, True, False):
            output.value = on
            time.sleep(3 * BOUNCE_S)
            heard.append(listener.pin.state)
    if heard == [active_low, not active_low, active_low]:
        yield Finding("ok", f"{back} follows {out}")
    else:
        fix = f"check the jumper. {PINMUX}" if is_jetson() else "check the jumper, and that no overlay has the pin"
        yield Finding("FAIL", f"{back} does not follow {out}", fix)
