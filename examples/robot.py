"""Follow a line's picks, and say when each item is at the robot: python robot.py HOST PORT SITE/UNIT

It goes by the belt's travel, not by `pick_time`, so it stays right when the belt slows or stops.
This machine's clock must agree with the unit's.
"""

import json
import sys
import time
from datetime import datetime

import paho.mqtt.client as mqtt

REACH_MM = 20  # how far past its place an item can still be taken
STALE_S = 0.5  # the belt's position comes ten times a second


class Robot:
    def __init__(self):
        self.belt = None
        self.picks = []

    def hear(self, kind, message):
        if kind == "belt":
            self.belt = message
        else:
            self.picks.append(message)

    def due(self, now_s):
        """The picks that are within reach now. Those that have passed are forgotten."""
        if not self.belt:
            return []
        age_s = now_s - datetime.fromisoformat(self.belt["time"].replace("Z", "+00:00")).timestamp()
        if age_s > STALE_S:  # the unit is gone, and may count its travel from 0 when it is back
            self.belt, self.picks = None, []
            return []
        travel_mm = self.belt["travel_mm"] + self.belt["speed_mm_s"] * age_s
        here = [pick for pick in self.picks if 0 <= travel_mm - pick["pick_travel_mm"] <= REACH_MM]
        self.picks = [pick for pick in self.picks if pick["pick_travel_mm"] > travel_mm]
        return here


def main(host, port, unit):
    robot = Robot()
    client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
    client.on_connect = lambda *_: client.subscribe([(f"edgesort/{unit}/picks", 0), (f"edgesort/{unit}/belt", 0)])
    client.on_message = lambda _, __, message: robot.hear(message.topic.split("/")[-1], json.loads(message.payload))
    client.connect(host, int(port))
    while client.loop(timeout=0.002) == mqtt.MQTT_ERR_SUCCESS:
        for pick in robot.due(time.time()):
            print(f"pick {pick['label']!r} at {pick['across_mm']} mm across, {pick['angle_deg']} degrees", flush=True)
    sys.exit("lost the broker")


if __name__ == "__main__":
    main(*sys.argv[1:])
