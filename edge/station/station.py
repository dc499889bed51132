"""Grading what is put in by hand, and telling the history and the lamps."""

import hashlib
import math
import secrets
import threading
import time
from collections import Counter
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple

from ..clock import utc_text
from ..errors import Cause, EdgesortError, Report
from ..hardware.pins import check_pins
from ..images import Image, ImageError, decode_image, size_within
from ..journal.home import unit_folder
from ..journal.journal import Journal
from ..packs.grades import Grade
from ..packs.task import MIN_REGION_PX, Task
from ..strict import suggest
from .books import Books
from .entry import Entry, EntryItem, PhotoResult
from .formats import open_history
from .history import Origin
from .lamps import Lamps
from .photos import KEPT_PX
from .products import open_tasks
from .relay import JournalRelay
from .settings import StationSettings
from .settle import look_alike

Region = tuple[float, float, float, float]  # x1, y1, x2, y2, as shares of the upright photo


class Ticket(NamedTuple):
    """What comes with a photo."""

    lot: str | None = None  # as `Books.open_lot` takes it
    by: str | None = None
    request: str | None = None  # with this, the photo counts once however often it is sent


class Station:
    """Any thread may call anything."""

    def __init__(
        self, settings: StationSettings, folder: Path, stack: ExitStack, journal: Journal, report: Report
    ) -> None:
        """`folder` holds the settings file. `stack` closes all that this opens."""
        self.settings, self.report, self.home = settings, report, unit_folder(settings, "station")
        self.tasks = open_tasks(settings, folder, stack)
        self.grades: Counter[tuple[str, str, bool]] = Counter()  # by product, label and doubt
        self.refusals: Counter[tuple[str, str]] = Counter()  # by product and reason
        history = open_history(self.home / "history", settings.history.max_mb * 10**6, report, journal.lots)
        self.history = stack.enter_context(closing(history))
        self.books = Books(history, self.tasks, settings.journal.size_step_mm)
        stack.enter_context(closing(JournalRelay(history, journal)))
        self.lamps: Lamps | None = None
        if settings.gpio:
            check_pins(settings.gpio.driver, settings.pins())
            labels = {label: None for task in self.tasks.values() for label in task.pack.labels}
            self.lamps = stack.enter_context(closing(Lamps(settings.gpio, settings.lamp, labels)))
        # One photo at a time is decoded, since the largest take 200 MB.
        self._decoding, self._grading = threading.Lock(), threading.Lock()

    def wait_for_grade(self) -> None:
        """Never returns if one has hung."""
        with self._grading:
            pass

    def task(self, product: str) -> Task:
        if product not in self.tasks:
            raise EdgesortError(f"there is no product {product!r}; {suggest(product, self.tasks)}")
        return self.tasks[product]

    def decode(self, data: bytes, short_side_px: int | None) -> Image:
        with self._decoding:
            photo = decode_image(data, short_side_px=short_side_px)
        if min(photo.shape[:2]) < MIN_REGION_PX:
            message = f"a photo must be {MIN_REGION_PX} pixels or more each way"
            raise ImageError(Cause("too_few_pixels", message))
        return photo

    def try_file(self, product: str, file: bytes) -> Grade:
        """Nothing is recorded."""
        return self.grade(product, [self.decode(file, self.task(product).short_side_px)], None)

    def grade_files(
        self, product: str, files: list[bytes], region: Region | None, ticket: Ticket
    ) -> tuple[Entry, bool]:
        """`files` are the sides of one item. Returns also whether it had been counted by another request."""
        if earlier := self.history.made_by(ticket.request):
            return earlier, False
        lot = self.books.open_lot(ticket.lot)
        short_side_px = self.task(product).short_side_px
        if short_side_px and region:
            short_side_px = math.ceil(short_side_px / min(region[2] - region[0], region[3] - region[1]))
        photos = [self.decode(data, short_side_px) for data in files]
        grade, digest = self.grade(product, photos, region), _digest(product, region, files) if ticket.request else None
        with self.history.lock:
            if earlier := self.history.made_by(ticket.request):
                return earlier, False
            if digest and lot and (earlier := self.history.counting(digest, lot["id"])):
                return earlier, True
            return self.record(product, photos, grade, ticket._replace(lot=lot["id"] if lot else ""), digest), False

    def grade(self, product: str, photos: list[Image], region: Region | None) -> Grade:
        """Nothing is recorded."""
        height, width = photos[0].shape[:2]
        region_px = region and [share * size for share, size in zip(region, (width, height) * 2, strict=True)]
        with self._grading:
            grade = self.task(product).grade(photos[0], region=region_px, other_side=photos[1] if photos[1:] else None)
        if grade.items and photos[1:] and look_alike(*photos):
            raise EdgesortError(Cause("same_side", "both photos show the same side; turn it over, or grade one side"))
        return grade

    def record(
        self, product: str, photos: list[Image], grade: Grade, ticket: Ticket, digest: str | None = None
    ) -> Entry:
        width, height = size_within(photos[0], KEPT_PX)
        graded = grade.moved((width / photos[0].shape[1], height / photos[0].shape[0])).items
        unique = secrets.token_hex(8)
        items = [EntryItem(id=f"{unique}-{i}", **vars(each)) for i, each in enumerate(graded, 1)]  # type: ignore[typeddict-item]
        with self.history.lock:
            now, lot = utc_text(time.time()), self.books.open_lot(ticket.lot)
            result = PhotoResult(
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
                refused_side=grade.side,
                by=ticket.by,
            )
            entry = self.history.add(self.books.by_limits(result), photos, Origin(ticket.request, digest))
            self.grades.update((product, item["label"], item["unsure"]) for item in entry["items"])
            if grade.reason_code:
                self.refusals[product, grade.reason_code] += 1
            if self.lamps:
                self.lamps.show(entry)
        return entry


def _digest(product: str, region: Region | None, files: list[bytes]) -> str:
    sides = sorted(hashlib.sha256(data).digest() for data in files)
    return hashlib.sha256(repr((product, region, sides)).encode()).hexdigest()[:32]
