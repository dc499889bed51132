from tests.telemetry.rig import brisk, broker, heard, open_unit, stack  # noqa: F401
