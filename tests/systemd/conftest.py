from tests.outputs.wires import wires  # noqa: F401
