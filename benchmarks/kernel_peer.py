"""Run by `python -m benchmarks kernels` in Ultralytics' own environment: one timed pass for each line of input.

It finds kernels by a threshold fitted to this blue belt, and neither joins strips, parts kernels, aims nor records.
It is credited with a kernel in each frame that shows it. The weights are untrained, which does not change their speed.
"""

import itertools
import os
import sys
import time
from pathlib import Path

SIZE_PX = 96
MIN_AREA_PX = 400


def main() -> None:
    os.environ |= {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false", "YOLO_CONFIG_DIR": str(Path.cwd())}
    import cv2
    from ultralytics import YOLO
    from ultralytics.nn.tasks import ClassificationModel

    source = YOLO("yolo26n-cls.yaml")
    settings, source.model = source.model.args, ClassificationModel("yolo26n-cls.yaml", nc=8, verbose=False)
    source.model.args, source.model.task = settings, "classify"
    model = YOLO(source.export(format="onnx", imgsz=SIZE_PX, dynamic=True, simplify=False), task="classify")
    pixel_format, *names = sys.argv[1:]
    codes = {"RGB": (cv2.COLOR_BGR2RGB, cv2.COLOR_RGB2BGR), "BGRx": (cv2.COLOR_BGR2BGRA, cv2.COLOR_BGRA2BGR)}
    there, back = codes.get(pixel_format, (None, None))
    raw = {name: cv2.cvtColor(cv2.imread(name), there) for name in names} if there is not None else {}
    for _ in itertools.chain(["the first pass says that it is ready"], sys.stdin):
        start_s, count = time.perf_counter(), 0
        for name in names:
            strip = cv2.cvtColor(raw[name], back) if raw else cv2.imread(name)
            mask = cv2.compare(cv2.extractChannel(strip, 2), cv2.extractChannel(strip, 0) // 2, cv2.CMP_GT)
            contours, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
            boxes = [cv2.boundingRect(contour) for contour in contours if cv2.contourArea(contour) > MIN_AREA_PX]
            if crops := [strip[y : y + height, x : x + width] for x, y, width, height in boxes]:
                count += len(model.predict(crops, imgsz=SIZE_PX, device="cpu", verbose=False))
        print("seconds", (time.perf_counter() - start_s) / count, flush=True)


if __name__ == "__main__":
    main()
