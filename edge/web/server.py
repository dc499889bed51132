"""Serving the page on a thread of its own, and saying where it is."""

import ipaddress
import logging
import os
import socket
import sys
import threading
from pathlib import Path

import ifaddr
import segno
import uvicorn

from ..errors import EdgesortError
from ..unit_settings import Web
from .app import Website, make_app
from .guard import Guard, load_token

MAX_CONNECTIONS = 200
CLOSE_S = 2
NOT_FOR_PHONES = ("lo", "docker", "br-", "veth", "virbr", "l4tbr", "usb", "tun")  # beginnings of interfaces' names


class Server:
    def __init__(self, web: Web, page: Website, home: Path, *, gap_s: float = 0) -> None:
        """`home` keeps the token. Requests start at least `gap_s` apart."""
        self._token_path = home / "token"
        self.token = None if web.loopback else load_token(self._token_path)
        family = socket.AF_INET6 if ":" in web.host else socket.AF_INET
        try:
            listener = socket.create_server((web.host, web.port), family=family, dualstack_ipv6=web.host == "::")
        except OSError as error:
            cause = os.strerror(error.errno or 0)
            raise EdgesortError(f"web: {web.host} port {web.port}: {cause}; choose another host or port") from error
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each small reply waits 40 ms for an ACK
        self.port = listener.getsockname()[1]
        self.urls = [f"http://{f'[{host}]' if ':' in host else host}:{self.port}/" for host in _addresses(web.host)]
        config = uvicorn.Config(
            Guard(make_app(page, self.token, self.urls[0]), self.token, gap_s),
            ws="none",
            lifespan="off",
            log_config=None,
            log_level=logging.ERROR,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            limit_concurrency=MAX_CONNECTIONS,
            timeout_graceful_shutdown=CLOSE_S,
        )
        config.load()  # its imports are done here, and not beside a line that is sorting
        logging.getLogger("python_multipart").setLevel(logging.CRITICAL)  # the sender is told of a malformed form
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, args=([listener],), name="web", daemon=True)
        self._thread.start()

    def announce(self) -> None:
        if not self.token:
            print(f"The page is at {self.urls[0]}")
        elif "JOURNAL_STREAM" in os.environ and not sys.stdout.isatty():  # systemd's log has many readers
            print(f"The page is at {' and '.join(self.urls)}, and its token is in {self._token_path}")
        else:
            links = [f"{url}#token={self.token}" for url in self.urls]
            blocks = (sys.stdout.encoding or "").lower() == "utf-8"
            segno.make_qr(links[0]).terminal(sys.stdout, border=2, compact=blocks)
            print(f"The page is at {' and '.join(links)}")
        sys.stdout.flush()

    def close(self) -> None:
        self._server.should_exit = True
        self._thread.join(2 * CLOSE_S)


def _addresses(host: str) -> list[str]:
    """Those at which a phone may reach `host`, the likeliest first."""
    if not ipaddress.ip_address(host).is_unspecified:
        return [host]
    adapters = sorted(ifaddr.get_adapters(), key=lambda adapter: not adapter.name.startswith("wl"))
    found = [ip.ip for each in adapters if not each.name.startswith(NOT_FOR_PHONES) for ip in each.ips]
    return [address for address in found if isinstance(address, str)] or ["127.0.0.1"]
