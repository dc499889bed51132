"""Settings for a line with a live camera and real pins, on real GStreamer and the fake gpiod."""

import tomli_w

CAMERA = (
    "gst://videotestsrc is-live=true pattern=ball background-color=0xff204080 "
    "! video/x-raw,format=BGR,width=320,height=480,framerate=30/1"
)


def write_live_line(folder, **tables):
    values = {
        "unit": "test",
        "camera": {"source": CAMERA, "mm_per_px": 0.25, "travel": "up", "latency_ms": 0},
        "belt": {"speed_mm_s": 100},
        "product": {"pack": "demo", "backend": "cpu", "reject": "high"},
        "gpio": {"driver": "gpiod", "ready": "GPIO21"},
        "ejector": [
            {"name": "high", "takes": ["broken"], "distance_mm": 300, "pins": ["GPIO4", "BOARD29"]},
            {"name": "low", "takes": ["skin_damaged"], "distance_mm": 300, "pins": ["EXP0"], "active_low": True},
        ],
    }
    for name, changes in tables.items():
        values[name] = values.get(name, {}) | changes if isinstance(changes, dict) else changes
    (folder / "line.toml").write_text(tomli_w.dumps(values))
    return folder / "line.toml"
