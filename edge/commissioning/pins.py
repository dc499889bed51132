"""Checks of real pins. Only `fire_valves` and `check_jumper` switch one on."""

import statistics
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, suppress

from gpiozero import OutputDevice

from ..clock import Clock
from ..errors import EdgesortError
from ..hardware.encoder import EncoderBelt
from ..hardware.headers import find_header, is_jetson
from ..hardware.lines import find_line, find_lines, list_chips, user_of
from ..hardware.pins import BOUNCE_S, open_input, open_output
from ..hardware.settings import Encoder
from ..service import real_outputs
from ..settings import LineSettings
from .finding import Finding
from .machine import l4t_release

WRITES = 50
SLOW_WRITES_S = 0.001  # for all of a line's valves
FIRE_S, BETWEEN_S = 0.05, 1.0
ENCODER_S = 0.5
PINMUX = (
    "JetPack 6 and later leave the pinmux alone, so a write can succeed while the pin stays put: "
    "make it a GPIO output with a device-tree overlay (/opt/nvidia/jetson-io/jetson-io.py), and reboot"
)


def same_pin(name: str, others: Iterable[str]) -> str | None:
    line = find_line(name)
    for other in others:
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
    lines = find_lines(settings.pins())
    if busy := {place: user for place, line in lines.items() if (user := user_of(line))}:
        place, user = next(iter(busy.items()))
        fix = "sudo systemctl stop edgesort" if user == "edgesort" else "free it, or choose another pin"
        yield Finding("FAIL", f"{len(busy)} of {len(lines)} pins are in use, {place} by {user}", fix)
        return
    with ExitStack() as stack:
        writes_s = [_write_s(output) for output in _claim_all(settings, stack).values()]
    if writes_s:
        text = f"{len(writes_s)} outputs; a write takes up to {max(writes_s) * 1e6:.0f} µs"
        if sum(writes_s) > SLOW_WRITES_S:
            fix = "raise the expander's bus speed, or move valves to the header"
            yield Finding("warn", f"{text}, so the last of a volley is {sum(writes_s) * 1e3:.1f} ms late", fix)
        else:
            yield Finding("ok", text)


def check_encoder(encoder: Encoder, top_mm_s: float) -> Iterator[Finding]:
    with closing(EncoderBelt(encoder, clock := Clock())) as belt:
        clock.start()
        belt.fix(0)
        time.sleep(1.2 * ENCODER_S)
        speed = belt.fix(ENCODER_S).travel_mm / ENCODER_S
    text = f"the belt runs at {speed:.0f} mm/s"
    if speed < 0:
        yield Finding("FAIL", "it counts backwards", "swap pin and pin_b")
    elif speed > 1.05 * top_mm_s:
        yield Finding("FAIL", f"{text}, above belt.speed_mm_s", "correct that, or mm_per_pulse")
    else:
        yield Finding("ok", text) if speed else Finding("warn", "no pulses", "start the belt, or check the wiring")


def fire_valves(settings: LineSettings, announce: Callable[[str], None]) -> None:
    with ExitStack() as stack:
        outputs = _claim_all(settings, stack)
        for ejector in settings.ejector:
            for number, pin in enumerate(ejector.pins, 1):
                announce(f"{ejector.name}: nozzle {number} of {len(ejector.pins)}, {pin}")
                time.sleep(BETWEEN_S)
                outputs[pin].on()
                time.sleep(min(max(FIRE_S, ejector.min_pulse_ms / 1000), ejector.max_pulse_ms / 1000))
                outputs[pin].off()


def check_jumper(out: str, back: str, settings: LineSettings | None) -> Iterator[Finding]:
    """Reading an output back gives its register, so only a wire to an input shows that the pin moves."""
    find_lines([("OUT", out), ("IN", back)])
    outputs = dict(real_outputs(settings)) if settings else {}
    active_low = outputs.get(same_pin(out, outputs) or "", False)
    with open_output("gpiod", out, active_low=active_low) as output, open_input("gpiod", back) as listener:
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


def _claim_all(settings: LineSettings, stack: ExitStack) -> dict[str, OutputDevice]:
    return {pin: stack.enter_context(open_output("gpiod", pin, active_low=low)) for pin, low in real_outputs(settings)}


def _write_s(output: OutputDevice) -> float:
    times_s = []
    for _ in range(WRITES):
        began_s = time.perf_counter()
        output.off()
        times_s.append(time.perf_counter() - began_s)
    return statistics.median(times_s)
