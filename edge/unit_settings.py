"""The tables that the settings of a line and of a station share."""

import base64
import ipaddress
import re
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from .strict import Table

MAX_NAME_BYTES = 200


def topic_name(name: str) -> str:
    if not 0 < len(name) <= 64 or not name.isprintable() or set(name) & set("/+#$") or name in (".", ".."):
        raise ValueError("use 1 to 64 printable characters, without / + # or $")
    if len(name.encode()) > MAX_NAME_BYTES:  # it is a folder's name too
        raise ValueError(f"use a name of at most {MAX_NAME_BYTES} bytes")
    return name


def _public_key(text: str) -> str:
    try:
        if len(base64.b64decode(text, validate=True)) == 32:
            return text
    except ValueError:
        pass
    raise ValueError("not a public key; paste the one that `edgesort fleet keys` printed")


def _time_of_day(text: object) -> object:
    if not re.fullmatch(r"([01]?\d|2[0-3]):[0-5]\d", text if isinstance(text, str) else "", re.ASCII):
        raise ValueError('give the hour and minute in quotes, such as "06:30"')
    return str(text).zfill(5)


TopicName = Annotated[str, AfterValidator(topic_name)]
TimeOfDay = Annotated[str, BeforeValidator(_time_of_day)]


class Mqtt(Table):
    host: str = Field(max_length=253, pattern=r"^[A-Za-z0-9_.:%-]+$")
    port: int | None = Field(default=None, ge=1, le=65535)
    tls: bool | None = None
    ca_file: str | None = None
    cert_file: str | None = None
    key_file: str | None = None
    username: str | None = Field(default=None, min_length=1, max_length=256)
    password_file: str | None = None
    password_env: str | None = None
    clear_password: bool = False
    command_keys: list[Annotated[str, AfterValidator(_public_key)]] = []

    @property
    def loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host.lower() == "localhost"

    @property
    def uses_tls(self) -> bool:
        return bool(self.ca_file or self.cert_file or not self.loopback) if self.tls is None else self.tls

    @model_validator(mode="after")
    def _consistent(self) -> "Mqtt":
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs cert_file")
        if (self.ca_file or self.cert_file) and not self.uses_tls:
            raise ValueError("certificates need TLS; remove tls = false")
        if self.password_file and self.password_env:
            raise ValueError("give password_file or password_env, not both")
        if self.password_file or self.password_env:
            if not self.username:
                raise ValueError("a password needs a username")
            if not (self.uses_tls or self.loopback or self.clear_password):
                raise ValueError(
                    f"the password would go to {self.host} in clear; remove tls = false, or set clear_password = true"
                )
        return self


Port = Annotated[int, Field(ge=0, le=65535)]  # 0 takes any free one


class ServerTable(Table):
    host: str = "127.0.0.1"

    @field_validator("host")
    @classmethod
    def _address(cls, host: str) -> str:
        try:
            return str(ipaddress.ip_address("127.0.0.1" if host == "localhost" else host))
        except ValueError:
            raise ValueError("give one of this machine's IP addresses, or 0.0.0.0 for all of them") from None

    @property
    def loopback(self) -> bool:
        return ipaddress.ip_address(self.host).is_loopback


class Web(ServerTable):
    port: Port = 8080


class Modbus(ServerTable):
    port: Port = 5020  # the customary 502 needs privileges
    allow_writes: bool = False


class JournalSettings(Table):
    max_mb: int = Field(default=512, ge=1, le=1_000_000)
    size_step_mm: float = Field(default=5, ge=0.5, le=1000)
    shifts: list[TimeOfDay] = Field(default=["06:00", "14:00", "22:00"], min_length=1, max_length=24)


class UnitSettings(Table):
    """What a line and a station have in common."""

    site: TopicName = "default"
    unit: TopicName
    mqtt: Mqtt | None = None
    journal: JournalSettings = JournalSettings()
