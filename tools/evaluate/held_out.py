"""Keeping a pack's training pictures out of its test."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from edge.errors import EdgesortError
from edge.packs.pack import Pack

from ..fingerprints import trained_among


@dataclass(frozen=True)
class Unseen:
    """Which of a folder's pictures may test a pack."""

    trained: set[Path] | None  # None if the pack does not say
    is_val: bool

    @classmethod
    def among(cls, pack: Pack, data: Path, paths: Sequence[Path], usual_training: Sequence[Path]) -> "Unseen":
        """`usual_training` is the part that `train` would take of them: none, if they are the user's val part."""
        trained = trained_among(pack, paths, usual_training)
        if trained and trained >= set(paths):
            raise EdgesortError(
                f"{data}: {pack.name} was trained on every picture here, so they can't test it; give others"
            )
        return cls(trained, not usual_training)

    @property
    def figures(self) -> dict[str, Any]:
        return {"training_pictures_left_out": None if self.trained is None else len(self.trained)}

    @property
    def note(self) -> str:
        if self.trained:
            return f"These figures leave out the {len(self.trained)} pictures that the pack was trained on."
        if self.trained is not None:
            return "The pack was trained on none of these pictures."
        kept_apart = "the val part was" if self.is_val else "these pictures were"
        return f"The pack does not say what it was trained on: this is a test only if {kept_apart} kept from it."
