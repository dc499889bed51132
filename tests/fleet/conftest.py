from tests.fleet.rig import fleet, key, served, start_line  # noqa: F401
from tests.telemetry.rig import brisk, broker, heard, open_unit, stack  # noqa: F401
