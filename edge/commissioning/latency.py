"""A camera's latency: how long after an LED switches the frame that shows it is stamped."""

import random
import statistics
import time
from collections.abc import Callable, Iterator
from itertools import islice

import cv2
import numpy as np
from gpiozero import OutputDevice

from ..capture.frame import Frame
from ..errors import EdgesortError
from ..images import Image

SWITCHES = 40
LONGEST_S = 2.0
MIN_CONTRAST = 40
UNSEEN = "the camera does not see the LED switch; aim it at the lens, and prove its pin with `edgesort doctor --jumper`"


def measure_latency_ms(
    frames: Iterator[Frame],
    led: OutputDevice,
    period_s: float,
    now_s: Callable[[], float],
    *,
    line_scan: bool = False,
    sleep: Callable[[float], None] = time.sleep,
) -> float:
    """`frames` have had no latency taken off, and `now_s` is on their clock.

    A switch shows only that the latency lies between the stamps of two frames. Switches at every phase of the frame
    period narrow that down, to the median of all those bounds.
    """

    def picture(frame: Frame) -> Image:
        # A strip is stamped for its last row.
        return cv2.blur(frame.load()[-1:] if line_scan else frame.load(), (5, 5))

    def until(seen: Callable[[Image], bool]) -> tuple[Frame, float]:
        """The first frame in which it is seen, and the time of the last in which it was not."""
        before_s, limit_s = last.capture_s, now_s() + LONGEST_S + period_s
        for frame in frames:
            if seen(picture(frame)):
                return frame, before_s
            if (before_s := frame.capture_s) > limit_s:
                break
        raise EdgesortError(UNSEEN)

    if not (first := next(frames, None)):
        raise EdgesortError("the camera gives no frames")
    last: Frame = first
    dark = picture(last)
    led.on()
    last, _ = until(lambda image: cv2.subtract(image, dark).max() >= MIN_CONTRAST)
    last = next(islice(frames, 1, None), last)  # the first may have been lit for only part of its exposure
    glow = cv2.subtract(picture(last), dark)
    spot = glow >= max(MIN_CONTRAST, glow.max()) / 2
    if not spot.any():
        raise EdgesortError(UNSEEN)
    halfway = dark[spot].mean() + glow[spot].mean() / 2
    bounds_s = []
    for phase in random.sample(range(SWITCHES), SWITCHES):
        sleep(period_s * phase / SWITCHES)
        led.toggle()
        switched_s = now_s()
        last, before_s = until(lambda image: bool(image[spot].mean() > halfway) == led.is_active)
        bounds_s.append((before_s - switched_s, last.capture_s - switched_s))
    latency_s = statistics.median(np.ravel(bounds_s))
    slack_s = max(period_s / 4, 0.003)
    if sum(not low - slack_s <= latency_s <= high + slack_s for low, high in bounds_s) > SWITCHES / 5:
        raise EdgesortError("the latency is not steady, or something else flickers; stop the belt, and try again")
    return round(max(0.0, 1000 * float(latency_s)), 1)
