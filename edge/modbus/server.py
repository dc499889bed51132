"""The Modbus TCP server. It shares the interpreter with the line, so no client may keep it busy."""

import asyncio
import logging
import os
import socket
import threading
import time
from typing import Any

from pymodbus.server import ModbusTcpServer
from pymodbus.server.requesthandler import ServerRequestHandler

from ..control.line_unit import LineUnit
from ..control.unit import Interface
from ..errors import EdgesortError
from ..journal.events import Stats
from ..unit_settings import Modbus
from .device import LineDevice

log = logging.getLogger(__name__)

GAP_S = 0.002  # between requests, and between new connections
REQUEST_BYTES = 12  # of a read
MAX_BURST_BYTES = 520  # two of the longest requests, or 43 reads
MAX_CLIENTS = 16
MAX_UNREAD_BYTES = 16_384


class PlcConnection(ServerRequestHandler):
    """pymodbus alone would take any number of requests at once, and keep every reply that is not read."""

    server: "PacedServer"
    heard_s = 0.0  # of the latest whole request

    def connection_made(self, transport: Any) -> None:
        self.server.pace(1)
        super().connection_made(transport)
        transport.set_write_buffer_limits(MAX_UNREAD_BYTES)
        self.since_s = time.monotonic()
        self.server.admit(self)

    def data_received(self, data: bytes) -> None:
        if len(data) > MAX_BURST_BYTES:
            return self.hang_up()
        self.server.pace(max(1, len(data) // REQUEST_BYTES))
        super().data_received(data)
        self.heard_s = time.monotonic() if self.last_pdu else self.heard_s

    def pause_writing(self) -> None:
        self.hang_up()

    def hang_up(self) -> None:
        transport: Any = self.transport
        if transport:
            transport.abort()


class PacedServer(ModbusTcpServer):
    clients: tuple[PlcConnection, ...] = ()
    _next_s = 0.0

    def callback_new_connection(self) -> PlcConnection:
        return PlcConnection(self, None, None, None)

    def pace(self, requests: int) -> None:
        """The whole thread sleeps, which leaves the interpreter to the line."""
        if (wait_s := self._next_s - time.monotonic()) > 0:
            time.sleep(wait_s)
        self._next_s = time.monotonic() + requests * GAP_S

    def admit(self, new: PlcConnection) -> None:
        """The quietest makes room, since a PLC that loses power never closes its connection."""
        clients = sorted((each for each in self.clients if each.transport), key=lambda c: (c.heard_s, c.since_s))
        if len(clients) >= MAX_CLIENTS:
            clients.pop(0).hang_up()
        self.clients = (*clients, new)


class ModbusInterface(Interface):
    def __init__(self, settings: Modbus, unit: LineUnit) -> None:
        self._settings, self._device = settings, LineDevice(unit, settings.allow_writes)
        logging.getLogger("pymodbus").setLevel(logging.CRITICAL)  # a client is told of its own mistakes

    def start(self) -> None:
        host, port = self._settings.host, self._settings.port
        try:  # pymodbus does not say why it can't listen
            socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
        except OSError as error:
            cause = os.strerror(error.errno or 0)
            raise EdgesortError(f"modbus: {host} port {port}: {cause}; choose another host or port") from error
        self._loop = asyncio.new_event_loop()
        self._server = self._loop.run_until_complete(self._listen())
        self._thread = threading.Thread(target=self._loop.run_forever, name="modbus", daemon=True)
        self._thread.start()
        log.info(
            "Modbus is on %s port %d, %s", host, self.port, "writable" if self._settings.allow_writes else "read-only"
        )

    def on_stats(self, stats: Stats) -> None:
        self._device.heartbeat += 1  # on the line's own thread, so it stops if that does

    def close(self) -> None:
        asyncio.run_coroutine_threadsafe(self._shut_down(), self._loop).result()
        self._device.close()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _listen(self) -> PacedServer:
        server = PacedServer(self._device.sim_device(), address=(self._settings.host, self._settings.port))
        await server.serve_forever(background=True)
        listener: Any = server.transport
        self.port: int = listener.sockets[0].getsockname()[1]
        return server

    async def _shut_down(self) -> None:
        await self._server.shutdown()
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()}, return_exceptions=True)
