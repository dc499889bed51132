"""Grading what is put in by hand, and telling the journal, the history and the lamps."""

import math
import secrets
import threading
import time
from collections import Counter
from contextlib import ExitStack, closing
from pathlib import Path

from ..clock import utc_text
from ..errors import EdgesortError
from ..hardware.pins import check_pins
from ..images import Image, ImageError, decode_image
from ..journal.events import GradeRecord
from ..journal.home import unit_folder
from ..journal.journal import Journal, Report
from ..packs.grades import Grade
from ..packs.task import MIN_REGION_PX, Task
from ..strict import suggest
from .entry import Entry, EntryItem
from .history import KEPT_PX, History, size_within
from .lamps import Lamps
from .products import open_tasks
from .settings import StationSettings

Region = tuple[float, float, float, float]  # x1, y1, x2, y2, as shares of the upright photo


class Station:
    """Any thread may call anything."""

    def __init__(
        self, settings: StationSettings, folder: Path, stack: ExitStack, journal: Journal, report: Report
    ) -> None:
        """`folder` holds the settings file. `stack` closes all that this opens."""
        self.settings, self.journal, self.report = settings, journal, report
        self.tasks = open_tasks(settings, folder, stack)
        self.grades: Counter[tuple[str, str, bool]] = Counter()  # by product, label and doubt
        self.refusals: Counter[tuple[str, str]] = Counter()  # by product and reason
        history = History(unit_folder(settings, "station") / "history", settings.history.max_mb * 10**6, self.report)
        self.history = stack.enter_context(closing(history))
        self.lamps: Lamps | None = None
        if settings.gpio:
            check_pins(settings.gpio.driver, settings.pins())
            labels = {label: None for task in self.tasks.values() for label in task.pack.labels}
            self.lamps = stack.enter_context(closing(Lamps(settings.gpio, settings.lamp, labels)))
        # One photo at a time is decoded, since the largest take 200 MB.
        self._decoding, self._grading, self._recording = threading.Lock(), threading.Lock(), threading.Lock()

    def task(self, product: str) -> Task:
        if product not in self.tasks:
            raise EdgesortError(f"there is no product {product!r}; {suggest(product, self.tasks)}")
        return self.tasks[product]

    def decode(self, data: bytes, short_side_px: int | None) -> Image:
        with self._decoding:
            photo = decode_image(data, short_side_px=short_side_px)
        if min(photo.shape[:2]) < MIN_REGION_PX:
            raise ImageError(f"a photo must be {MIN_REGION_PX} pixels or more each way")
        return photo

    def grade_files(self, product: str, files: list[bytes], region: Region | None = None) -> Entry:
        """`files` are the sides of one item."""
        short_side_px = self.task(product).short_side_px
        if short_side_px and region:
            short_side_px = math.ceil(short_side_px / min(region[2] - region[0], region[3] - region[1]))
        photos = [self.decode(data, short_side_px) for data in files]
        return self.record(product, photos, self.grade(product, photos, region))

    def grade(self, product: str, photos: list[Image], region: Region | None) -> Grade:
        """Nothing is recorded."""
        height, width = photos[0].shape[:2]
        region_px = region and [share * size for share, size in zip(region, (width, height) * 2, strict=True)]
        with self._grading:
            return self.task(product).grade(photos[0], region=region_px, other_side=photos[1] if photos[1:] else None)

    def record(self, product: str, photos: list[Image], grade: Grade) -> Entry:
        width, height = size_within(photos[0], KEPT_PX)
        graded = grade.moved((width / photos[0].shape[1], height / photos[0].shape[0])).items
        unique = secrets.token_hex(8)
        items = [EntryItem(id=f"{unique}-{i}", **vars(each)) for i, each in enumerate(graded, 1)]  # type: ignore[typeddict-item]
        with self._recording:
            now, lot = utc_text(time.time()), self.journal.lot
            entry = Entry(
                id=self.history.new_id(now),
                time=now,
                product=product,
                task=self.tasks[product].pack.manifest.task,
                lot=lot["name"] if lot else None,
                lot_id=lot["id"] if lot else None,
                size_px=[width, height],
                sides=len(photos),
                items=items,
                reason=grade.reason,
                reason_code=grade.reason_code,
            )
            self.journal.add_items([_journal_record(entry, item) for item in items])
            self.grades.update((product, item["label"], item["unsure"]) for item in items)
            if grade.reason_code:
                self.refusals[product, grade.reason_code] += 1
            if self.lamps:
                self.lamps.show(entry)
            self.history.add(entry, photos)
        return entry

    def correct(self, entry_id: str, index: int, label: str | None) -> Entry:
        entry = self.history.entry(entry_id)
        if not 0 <= index < len(entry["items"]):
            raise EdgesortError(f"that photo has no item {index}")
        if label is not None and label not in (labels := self.task(entry["product"]).pack.labels):
            raise EdgesortError(f"{entry['product']} has no grade {label!r}; {suggest(label, labels)}")
        self.history.correct(entry, index, label)
        return entry


def _journal_record(entry: Entry, item: EntryItem) -> GradeRecord:
    return GradeRecord(
        id=item["id"],
        time=entry["time"],
        product=entry["product"],
        label=item["label"],
        score=item["score"],
        unsure=item["unsure"],
        ejector=None,
        measures=item["measures"],
    )
