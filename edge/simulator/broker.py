"""A small MQTT broker on loopback for the demo, with a subscriber that counts what it carries."""

import asyncio
import json
import logging
import socket
import threading
from typing import Any

import paho.mqtt.client as paho
from amqtt.broker import Broker

HOST = "127.0.0.1"


class DemoBroker:
    def __init__(self) -> None:
        for name in ("amqtt", "transitions"):
            logging.getLogger(name).setLevel(logging.CRITICAL)
        with socket.create_server((HOST, 0)) as probe:
            self.port = probe.getsockname()[1]
        self.ids: set[str] = set()
        self._loop = asyncio.new_event_loop()
        self._broker = self._loop.run_until_complete(self._start())
        threading.Thread(target=self._loop.run_forever, name="broker", daemon=True).start()
        self._client = paho.Client(paho.CallbackAPIVersion.VERSION2)
        self._client.on_message = self._count
        self._client.connect(HOST, self.port)
        self._client.subscribe("edgesort/+/+/items")
        self._client.loop_start()

    async def _start(self) -> Broker:
        broker = Broker(
            {
                "listeners": {"default": {"type": "tcp", "bind": f"{HOST}:{self.port}"}},
                "plugins": {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}},
            }
        )
        await broker.start()
        return broker

    def _count(self, client: Any, userdata: Any, message: paho.MQTTMessage) -> None:
        self.ids.update(item["id"] for item in json.loads(message.payload)["items"])

    def close(self) -> None:
        self._client.disconnect()
        self._client.loop_stop()
        asyncio.run_coroutine_threadsafe(self._broker.shutdown(), self._loop).result(5)
        self._loop.call_soon_threadsafe(self._loop.stop)
