"""The `[web]` table."""

import ipaddress

from pydantic import Field, field_validator

from ..strict import Table


class Web(Table):
    host: str = "127.0.0.1"
    port: int = Field(default=8080, ge=0, le=65535)  # 0 takes any free one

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
