"""Starting a unit with the interfaces that its settings name."""

from pathlib import Path
from typing import TypeVar

from ..control.line_unit import LineUnit
from ..control.unit import Unit

U = TypeVar("U", bound=Unit)


def start_unit(unit: U, folder: Path) -> U:
    """`folder` holds the settings file."""
    if unit.settings.mqtt:
        from ..mqtt.publisher import Publisher  # paho takes a while to load

        unit.join(Publisher(unit, folder))
    if isinstance(unit, LineUnit) and unit.modbus:
        from ..modbus.server import ModbusInterface

        unit.join(ModbusInterface(unit.modbus, unit))
    unit.start()
    return unit
