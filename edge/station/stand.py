"""The unit's own camera on its stand, and the three things that make it grade: the page, a pin, and settling."""

import threading
import time
from contextlib import ExitStack, closing
from typing import NamedTuple

from ..capture.frame import CameraError, Frame, Source
from ..errors import Cause, EdgesortError
from ..hardware.pins import open_input
from ..images import Image
from .entry import Entry
from .settle import Settling
from .station import Region, Station, Ticket

LOOK_EVERY_S = 0.1
FRAME_WAIT_S = 3
OTHER_SIDE_S = 30  # after this a first side is forgotten, or it would be paired with another fruit
CLOSE_S = 2
TROUBLE_S = 10


class FirstSide(NamedTuple):
    picture: Image
    lot: str
    until_s: float


class Stand:
    """A fruit with two sides takes two pictures. Any thread may call anything."""

    def __init__(self, station: Station, source: Source) -> None:
        self.product = next(iter(station.tasks))
        self.region: Region | None = None
        self.picture: Image | None = None  # the latest, or None while the camera is down
        self.latest: Entry | None = None
        self._station, self._source = station, source
        self._first: FirstSide | None = None
        self._frame: Frame | None = None
        self._arrived, self._busy = threading.Condition(), threading.RLock()
        self._origin_s, self._closing = time.monotonic(), False
        trigger, gpio = station.settings.trigger, station.settings.gpio
        self._settling = Settling(trigger.settle_s) if trigger.settle_s else None
        self._stack = ExitStack()
        if gpio and trigger.pin:
            button = open_input(gpio.driver, trigger.pin, active_low=trigger.active_low)
            self.button = self._stack.enter_context(closing(button))
            self.button.when_activated = self._pressed
        self._thread = threading.Thread(target=self._watch, name="stand", daemon=True)
        self._thread.start()

    @property
    def first_side(self) -> FirstSide | None:
        first = self._first
        return first if first and time.monotonic() < first.until_s else None

    def choose(self, product: str, region: Region | None) -> None:
        self._station.task(product)
        with self._busy:
            if product != self.product:
                self._first = None
            self.product, self.region = product, region

    def take(self, ticket: Ticket) -> Entry | None:
        """Grade a picture taken after now, by default into the camera's own lot. None if it was a first side."""
        if earlier := self._station.history.made_by(ticket.request):
            return earlier
        asked_s = time.monotonic() - self._origin_s
        with self._arrived:
            frame = self._arrived.wait_for(
                lambda: self._frame if self._frame and self._frame.capture_s >= asked_s else None, FRAME_WAIT_S
            )
        if not frame:
            raise CameraError(Cause("no_picture", "the camera gives no picture"))
        return self._grade(frame.load(), ticket, asked=True)

    def take_one_side(self, ticket: Ticket) -> Entry:
        """Grade the first side alone."""
        with self._busy:
            if (first := self.first_side) is None:
                raise EdgesortError(Cause("no_first_side", "no first side is waiting; take it again"))
            self._first, photos = None, [first.picture]
            grade = self._station.grade(self.product, photos, self.region)
            self.latest = self._station.record(self.product, photos, grade, ticket._replace(lot=first.lot))
            return self.latest

    def forget_first_side(self) -> None:
        self._first = None

    def close(self) -> None:
        self._stack.close()
        self._closing = True
        self._thread.join(CLOSE_S)

    def _grade(self, picture: Image, ticket: Ticket, asked: bool) -> Entry | None:
        with self._busy:
            station, product, first = self._station, self.product, self.first_side
            lot = first.lot if first else station.books.camera_lot if ticket.lot is None else ticket.lot
            if self._settling:
                self._settling.know(picture)
            grade = station.grade(product, [picture], self.region)
            if grade.reason_code == "no_item" and not asked:  # the table was cleared, or the fruit is being turned
                return None
            # Several fruit are graded from one side, since their other sides could not be told apart.
            if len(grade.items) == 1 and first is None and station.task(product).takes_other_side:
                station.books.open_lot(lot)  # one that has ended is refused now, and not after the second side
                self._first = FirstSide(picture, lot, time.monotonic() + OTHER_SIDE_S)
                if station.lamps:
                    station.lamps.clear()
                return None
            photos = [picture]
            if grade.items and first is not None:
                photos = [first.picture, picture]
                grade, self._first = station.grade(product, photos, self.region), None
            self.latest = station.record(product, photos, grade, ticket._replace(lot=lot))
            return self.latest

    def _pressed(self) -> None:
        try:
            self.take(Ticket())
        except EdgesortError as error:
            self._failed(error)

    def _failed(self, error: EdgesortError) -> None:
        self._station.report("trigger", str(error), hold_s=TROUBLE_S)

    def _watch(self) -> None:
        looked_s = -LOOK_EVERY_S
        for frame in self._source.frames(self._origin_s):
            if self._closing:
                return
            if frame.capture_s - looked_s >= LOOK_EVERY_S:
                looked_s, frame = frame.capture_s, self._look(frame)
            with self._arrived:
                self._frame = frame
                self._arrived.notify_all()

    def _look(self, frame: Frame) -> Frame:
        """Returns the frame, with its pixels loaded if it has any."""
        try:
            self.picture = picture = frame.load()
        except EdgesortError as error:
            self.picture = None
            self._station.report("camera", str(error), fault=True)
            return frame
        self._station.report("camera", None)
        try:
            with self._busy:
                if self._settling and self._settling.is_new(picture, frame.capture_s):
                    self._grade(picture, Ticket(), asked=False)
        except EdgesortError as error:
            self._failed(error)
        return Frame.of(frame.capture_s, picture)
