"""What is known about a bare model besides its graph, whether its files or the user say so."""

import re
import unicodedata
from dataclasses import dataclass, fields, replace

from edge.vision.inputs import Fit, Resample

MAX_TEXT_MB = 8  # the labels of ImageNet-21k take 2 MB in a config.json
IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


@dataclass(frozen=True)
class Hints:
    """None is unknown. Pairs are width, height. The fields from `fit` on are those of a pack's input."""

    labels: list[str] | None = None
    mean: tuple[float, ...] | None = None
    std: tuple[float, ...] | None = None
    size_px: tuple[int, int] | None = None
    bgr: bool | None = None
    fit: Fit | None = None
    resize_px: tuple[int, int] | None = None
    kept_share: tuple[float, float] | None = None  # the input's size over `resize_px`, for an input of any size
    resample: Resample | None = None
    pad_bgr: list[int] | None = None
    round_down: bool | None = None

    def over(self, other: "Hints") -> "Hints":
        """These, with what is unknown taken from `other`."""
        if self.fit not in (None, other.fit):
            other = replace(other, resize_px=None, kept_share=None)
        known = {each.name: value for each in fields(self) if (value := getattr(self, each.name)) is not None}
        return replace(other, **known)


def label_key(name: str) -> str:
    """The same for `Red skin` and `red_skin`."""
    return re.sub(r"[\s_-]+", " ", unicodedata.normalize("NFKC", name).casefold()).strip()


def label_of(name: str, labels: list[str]) -> str | None:
    """The label that a folder or a box is named after."""
    return name if name in labels else next((each for each in labels if label_key(each) == label_key(name)), None)


def parse_labels(text: str) -> list[str]:
    """One label a line."""
    return numbered_labels(text) or [line.strip() for line in text.splitlines() if line.strip()]


def numbered_labels(text: str) -> list[str] | None:
    """The labels, if each line starts with its output's number from 0, as in Teachable Machine's `0 ripe`."""
    matches = [re.fullmatch(r"(\d{1,6})(?::\s*|\s+)(.+)", line.strip()) for line in text.splitlines() if line.strip()]
    named = {int(match[1]): match[2] for match in matches if match}
    return [named[index] for index in sorted(named)] if sorted(named) == list(range(len(matches))) else None
