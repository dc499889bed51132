from tests.control.rig import fleet, key, served, start_line  # noqa: F401
from tests.fleet.databases import postgres, where  # noqa: F401
from tests.mqtt.rig import brisk, broker, heard, open_unit, stack  # noqa: F401
