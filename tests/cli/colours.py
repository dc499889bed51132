"""A pack whose answers are known: each label's score is that channel's level in the middle of the input."""

import cv2
import numpy as np
import onnx

from edge.packs.pack import Input, Manifest, Pack

BGR = {"blue": (230, 10, 10), "green": (10, 230, 10), "red": (10, 10, 230), "dull": (10, 10, 80)}
GRAPH = """
<ir_version: 8, opset_import: ["" : 17]>
colours (uint8[batch, 16, 16, 3] images) => (float[batch, 3] scores) <int64 middle = {8}, float full = {255}> {
    levels = Cast<to = 1>(images)
    row = Gather<axis = 1>(levels, middle)
    pixel = Gather<axis = 1>(row, middle)
    scores = Div(pixel, full)
}
"""


def write_colour_pack(folder, fit="cutout"):
    folder.mkdir()
    onnx.save(onnx.parser.parse_model(GRAPH), folder / "model.onnx")
    spec = Input(width_px=16, height_px=16, fit=fit)
    Pack(folder, Manifest(task="classify", labels=["blue", "green", "red"], input=spec)).save()
    return folder


def write_patches(path, *colours):
    """Ovals of 60x40 pixels in a row on a grey table, the first centred on (50, 50), 100 pixels apart."""
    photo = np.full((100, 100 * max(1, len(colours)), 3), 170, np.uint8)
    for index, colour in enumerate(colours):
        cv2.ellipse(photo, (50 + 100 * index, 50), (30, 20), 0, 0, 360, BGR[colour], -1)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(".png", photo)[1])
    return path
