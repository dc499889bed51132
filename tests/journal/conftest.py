from tests.mqtt.rig import brisk, broker, heard, open_unit, stack  # noqa: F401
