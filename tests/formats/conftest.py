from tests.mqtt.rig import brisk, broker, stack  # noqa: F401
from tests.web.rig import open_station, packs  # noqa: F401
