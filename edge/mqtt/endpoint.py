"""How a broker is reached: TLS, certificates and the password. Mistakes are found before anything connects."""

import os
import ssl
from pathlib import Path

import paho.mqtt.client as paho

from ..errors import EdgesortError
from ..unit_settings import Mqtt

MAX_PASSWORD_BYTES = 65_535


class Endpoint:
    def __init__(self, settings: Mqtt, folder: Path) -> None:
        """Files are named relative to `folder`."""
        self.host, self.port = settings.host, settings.port or (8883 if settings.uses_tls else 1883)
        self._settings, self._folder = settings, folder
        self._password = self._read_password()
        self.tls = self._tls_context() if settings.uses_tls else None
        self.guarded = bool(self.tls or settings.username or settings.command_keys)

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"

    def apply(self, client: paho.Client) -> None:
        if self.tls:
            client.tls_set_context(self.tls)
        if self._settings.username:
            client.username_pw_set(self._settings.username, self._password)

    def _file(self, key: str) -> Path | None:
        if (name := getattr(self._settings, key)) is None:
            return None
        path = self._folder / Path(name).expanduser()
        if not os.access(path, os.R_OK) or path.is_dir():
            raise EdgesortError(f"mqtt.{key}: {path} is not a file that this user can read")
        return path

    def _read_password(self) -> str | None:
        if path := self._file("password_file"):
            with path.open("rb") as file:
                data, fault = file.read(MAX_PASSWORD_BYTES + 1), f"mqtt.password_file: {path}"
        elif name := self._settings.password_env:
            # The name is not shown, in case the password itself was put there.
            data, fault = os.fsencode(os.environ.get(name, "")), "mqtt.password_env: the variable that it names"
        else:
            return None
        try:
            password = data.decode("utf-8-sig").partition("\n")[0].rstrip("\r")
        except UnicodeDecodeError:
            raise EdgesortError(f"{fault} is not UTF-8 text") from None
        if not password or len(data) > MAX_PASSWORD_BYTES:
            raise EdgesortError(f"{fault} holds no password")
        return password

    def _tls_context(self) -> ssl.SSLContext:
        key = "ca_file"
        try:
            context = ssl.create_default_context(cafile=self._file(key))
            key = "cert_file"
            if certificate := self._file(key):
                context.load_cert_chain(certificate, self._file("key_file"), password="")  # never prompt
        except ssl.SSLError as error:
            wanted = "a PEM certificate" + " with its unencrypted key" * (key == "cert_file")
            raise EdgesortError(f"mqtt.{key}: not {wanted} ({error.reason or 'unreadable'})") from error
        context.minimum_version = ssl.TLSVersion.TLSv1_2
        return context
