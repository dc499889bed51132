"""A stand-in detector with known answers: it boxes each patch of pure blue, green or red."""

import cv2
import numpy as np

from edge.packs.pack import Input, Manifest

MANIFEST = Manifest(
    task="detect", labels=["blue", "green", "[red]"], input=Input(width_px=200, height_px=100, fit="letterbox")
)


class SpotRunner:
    def run(self, images):
        (self.shown,) = images
        boxes, scores = [np.zeros(4)], [np.zeros(3)]
        for channel in range(3):
            stats = cv2.connectedComponentsWithStats((self.shown[..., channel] > 127).astype(np.uint8))[2]
            for x, y, width, height, _ in stats[1:]:
                boxes.append([x, y, x + width, y + height])
                scores.append(0.9 * np.eye(3)[channel])
        return {"boxes": np.array([boxes], np.float32), "scores": np.array([scores], np.float32)}


def spotted(width, height, *spots):
    picture = np.zeros((height, width, 3), np.uint8)
    for channel, (x1, y1, x2, y2) in spots:
        picture[y1:y2, x1:x2, channel] = 255
    return picture
