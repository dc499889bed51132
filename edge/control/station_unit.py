"""A station as a unit. Its lots are its history's, and several may be open."""

from contextlib import ExitStack
from pathlib import Path

from ..journal.lots import Lot
from ..station.settings import StationSettings
from ..station.station import Station
from .unit import Unit


class StationUnit(Unit):
    journal_counts_lots = False

    def __init__(self, settings: StationSettings, folder: Path) -> None:
        """`folder` holds the settings file."""
        super().__init__(settings, role="station")
        self._parts = ExitStack()
        try:
            self.station = Station(settings, folder, self._parts, self.journal, self.report)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        """The station first, so that the journal and the broker get its last word."""
        try:
            self._parts.close()
        finally:
            super().close()

    @property
    def lot(self) -> Lot | None:
        """Of those that are open, the last to start."""
        return next(reversed(self.station.history.open_lots.values()), None)

    @property
    def lot_name(self) -> str | None:
        return lot["name"] if (lot := self.lot) else None

    def lots(self) -> list[Lot]:
        return self.station.history.lots()

    def start_lot(self, name: str, lot_id: str | None = None) -> Lot:
        return self._told(self.station.books.start_lot(name, lot_id))

    def end_lot(self, lot_id: str | None = None) -> Lot:
        return self._told(self.station.books.end_lot(lot_id))

    def reopen_lot(self, lot_id: str) -> Lot:
        return self._told(self.station.books.reopen_lot(lot_id))

    def _told(self, lot: Lot) -> Lot:
        self.on_state(self.state)  # which sends the status
        return lot
