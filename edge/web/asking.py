"""What both kinds of page may say in an address or a body."""

from typing import Annotated, TypeVar
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, ConfigDict, Field
from starlette.requests import Request

from ..strict import Table, validated

Q = TypeVar("Q", bound=Table)


def _known_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError("give a time zone's name, such as Asia/Shanghai") from None
    return name


class LocalQuery(Table):
    model_config = ConfigDict(strict=False)  # all that an address holds is text

    zone: Annotated[str, Field(max_length=64), AfterValidator(_known_zone)] | None = None

    @property
    def tzinfo(self) -> ZoneInfo | None:
        return ZoneInfo(self.zone) if self.zone else None


class LotToStart(Table):
    name: str
    id: str | None = None  # made up by the sender, so that asking again starts no second lot


class LotToEnd(Table):
    id: str | None = None


def read_query(request: Request, kind: type[Q]) -> Q:
    return validated(kind, dict(request.query_params), "the address")
