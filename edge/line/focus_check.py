"""Whether the lens is sharp and clean, from the edges of the things on the belt."""

from statistics import median

from ..errors import Cause
from ..sorting.trouble import AGAIN, Trouble
from ..vision.backdrop import Floats

ZONES = 4, 2  # across the belt and along it, since a smear may spoil one alone
# Softness: see `Edges`. Sharp photos of kernels give 0.3, and a blur of sigma 2 pixels 0.43 at the least.
RISE, LEAST_LIMIT = 0.12, 0.27  # a lens that was sharper than the limit is held to what it gave
SMEARED = 0.08  # more is allowed along the belt, where the exposure adds to it
# Each soft thing adds to the evidence and each sharp one takes more away, so a few soft things are no fault.
STEP, MOST, SHARP, CONVINCED = 0.05, 4.0, 3.0, 22.0
USUAL_ITEMS = 5, 60  # the least and the most that it is learnt from
BLURRED = Cause("lens_blurred", f"the picture is out of focus or misted; clean the window and focus the lens, {AGAIN}")
SMEAR = Cause("lens_smeared", f"part of the picture is blurred; clean the window, {AGAIN}")
MOTION = Cause("motion_blur", f"items are blurred along the belt; shorten camera.exposure_us and add light, {AGAIN}")


class FocusCheck:
    """Its fault stands until sharp things are seen, since the feeder stops and an empty belt proves nothing."""

    def __init__(self, max_softness: float) -> None:
        self.trouble: Trouble | None = None
        self._max_softness = self._limit = max_softness
        self._first: list[float] = []
        self._evidence: dict[object, float] = {}
        self._convinced: set[object] = set()

    @property
    def calm(self) -> bool:
        """It knows the usual edge, and has seen next to nothing else."""
        return len(self._first) == USUAL_ITEMS[1] and max(self._evidence.values()) < CONVINCED / 4

    def add(self, softness: Floats, places: list[tuple[float, float]], known: list[bool], worth: float) -> None:
        """For each thing: its softness across and along the belt, its place in 0..1, and whether it is product."""
        for (across, along), place, is_known in zip(softness.tolist(), places, known, strict=True):
            soft = min(across, along)
            zone = int(place[0] * ZONES[0]), int(place[1] * ZONES[1])
            self._weigh(BLURRED, soft - self._limit, worth)
            self._weigh(zone, soft - max(self._limit, self._max_softness - RISE / 2), worth)
            self._weigh(MOTION, along - max(self._max_softness, across) - SMEARED, worth)
            if is_known and len(self._first) < USUAL_ITEMS[1] and soft < self._limit:
                self._first.append(soft)
                if len(self._first) >= USUAL_ITEMS[0]:
                    doubt = RISE / len(self._first) ** 0.5
                    self._limit = min(max(median(self._first) + RISE + doubt, LEAST_LIMIT), self._max_softness)
        cause = next((each for each in (BLURRED, MOTION) if each in self._convinced), SMEAR)
        self.trouble = Trouble("focus", cause) if self._convinced else None

    def _weigh(self, key: object, excess: float, worth: float) -> None:
        weight = min(1 + excess / STEP, MOST) if excess > 0 else -SHARP
        self._evidence[key] = evidence = min(max(0, self._evidence.get(key, 0) + worth * weight), CONVINCED)
        if evidence == CONVINCED:
            self._convinced.add(key)
        elif not evidence:
            self._convinced.discard(key)
