"""`python -m benchmarks NAME`, from the top of a checkout."""

from edge.cli import LazyGroup

BENCHES = {
    "kernels": "Kernels a second, beside contours and an Ultralytics classifier.",
    "timing": "Pulse lateness, memory and start-up of a line in real time.",
    "referee": "A pack's scores on the referee's belts.",
    "grade": "Sorting to grade beside the best fixed threshold.",
    "troubles": "Scores and faults on the referee's troubled belts.",
    "valves": "A valve bank's aim and lateness on a crowded belt, on a model of its chips.",
    "soak": "Memory and aim over a long run, with an encoder, ramps and stops.",
    "scale": "Time and memory of each command, on usual inputs and ten times those.",
    "build": "A built model beside its FP32 source.",
    "detectors": "The shellfish packs beside Faster R-CNN and YOLO.",
    "fleet": "The journal, MQTT and the collector under load and faults.",
    "field": "The fat and defect measures against labelled masks.",
    "page": "Upload to grade, and what open pages cost a line.",
    "plant": "Modbus, HTTP and MQTT on a running line, with bad clients and changes of recipe.",
}

if __name__ == "__main__":
    table = {name: (f"benchmarks.{name}:{name}", summary) for name, summary in BENCHES.items()}
    LazyGroup(table=table, help="Measure speed and accuracy on this machine.")()
