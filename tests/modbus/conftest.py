from tests.control.rig import key, start_line  # noqa: F401
from tests.mqtt.rig import brisk, broker, stack  # noqa: F401
