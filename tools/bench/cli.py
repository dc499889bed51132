"""`edgesort bench`."""

from edge.cli import LazyGroup

BENCHES = {
    "line": "The top belt speed and item rate of your line, and what limits them.",
    "kernels": "Kernels a second, beside contours and an Ultralytics classifier.",
    "timing": "Pulse lateness, memory and start-up of a line in real time.",
    "referee": "A pack's scores on the referee's belts.",
    "soak": "Memory and aim over a long run, with an encoder, ramps and stops.",
    "scale": "Time and memory of each command, on usual inputs and ten times those.",
    "build": "A built model beside its FP32 source.",
    "detectors": "The shellfish packs beside Faster R-CNN and YOLO.",
    "fleet": "The journal, MQTT and the collector under load and faults.",
    "field": "The fat and defect measures against labelled masks.",
    "page": "Upload to grade, and what open pages cost a line.",
}

bench = LazyGroup(
    "bench",
    table={name: (f"{__package__}.{name}:{name}", summary) for name, summary in BENCHES.items()},
    help="Measure speed and accuracy on this machine.",
)
