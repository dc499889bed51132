"""Run by `python -m benchmarks detectors` in Ultralytics' own environment: one timed pass for each line of input.

The weights are untrained, so its NMS has no boxes to work on, which is in its favour.
"""

import itertools
import os
import sys
import time
from pathlib import Path

SIZE_PX = (320, 416)  # height, width


def main() -> None:
    os.environ |= {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false", "YOLO_CONFIG_DIR": str(Path.cwd())}
    import cv2
    from ultralytics import YOLO
    from ultralytics.nn.tasks import DetectionModel

    source = YOLO("yolo11n.yaml")
    settings, source.model = source.model.args, DetectionModel("yolo11n.yaml", nc=3, verbose=False)
    source.model.args, source.model.task = settings, "detect"
    model = YOLO(source.export(format="onnx", imgsz=SIZE_PX, simplify=False), task="detect")
    photos = [cv2.imread(name) for name in sys.argv[1:]]
    for _ in itertools.chain(["the first pass says that it is ready"], sys.stdin):
        model.predict(photos[0], imgsz=SIZE_PX, device="cpu", verbose=False)
        start_s = time.perf_counter()
        for photo in photos:
            model.predict(photo, imgsz=SIZE_PX, device="cpu", verbose=False)
        print("seconds", (time.perf_counter() - start_s) / len(photos), flush=True)


if __name__ == "__main__":
    main()
