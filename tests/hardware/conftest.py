from tests.hardware.wires import wires  # noqa: F401
